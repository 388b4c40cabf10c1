//! Who may come in, and as whom they go on. The two credential modes are two types, and the one
//! that forwards callers' tokens holds no credential that a request could borrow.

mod caller;
mod own;
mod presented;

use std::sync::Arc;

use corral_api::{Status, User};
use corral_upstream::Client;
use http::HeaderMap;
use rustls::pki_types::CertificateDer;

pub(crate) use self::caller::CallerGate;
use self::caller::Lookup;
pub(crate) use self::own::OwnGate;
pub(crate) use self::presented::Presented;
use crate::record::Witness;
use crate::shared::SharedGate;

pub(crate) enum Gate {
    Own(OwnGate),
    Caller(CallerGate),
    Shared(SharedGate),
}

impl Gate {
    /// Lets a request in, taking every credential out of its headers. `chain` is its connection's.
    pub(crate) fn admit(
        &self,
        headers: &mut HeaderMap,
        chain: &[CertificateDer<'static>],
    ) -> Result<Caller, Status> {
        match self {
            Self::Own(gate) => gate.admit(Presented::take(headers)),
            Self::Caller(gate) => gate.admit(Presented::take(headers)),
            Self::Shared(gate) => gate.admit(headers, chain),
        }
    }
}

/// Somebody who was let in.
#[derive(Clone)]
pub(crate) struct Caller {
    /// Speaks as the caller, with their user agent and impersonation.
    pub(crate) client: Client,
    /// Set under `--record`.
    pub(crate) witness: Option<Arc<Witness>>,
    /// See [`Presented::impersonation`].
    impersonation: String,
    identity: Identity,
}

#[derive(Clone)]
enum Identity {
    Known(Arc<User>),
    Asked(Lookup),
}

impl Caller {
    /// `user`, for whom `client` speaks.
    pub(crate) fn known(client: Client, user: User) -> Self {
        Self {
            client,
            witness: None,
            impersonation: String::new(),
            identity: Identity::Known(user.into()),
        }
    }

    /// The user's name, with any impersonation. It stays the same when a token rotates.
    pub(crate) async fn identity(&self) -> Result<Arc<str>, Status> {
        Ok(self.identity_as(&*self.user().await?))
    }

    /// The same, where `user` is known to be this caller.
    pub(crate) fn identity_as(&self, user: &User) -> Arc<str> {
        format!("{}{}", user.name, self.impersonation).into()
    }

    /// Finds out who they are, once for the rest of the request.
    pub(crate) async fn identify(&mut self) -> Result<Arc<User>, Status> {
        let user = self.user().await?;
        self.identity = Identity::Known(user.clone());
        Ok(user)
    }

    /// Who they are. A forwarded token counts as checked only once this has succeeded.
    pub(crate) async fn user(&self) -> Result<Arc<User>, Status> {
        match &self.identity {
            Identity::Known(user) => Ok(user.clone()),
            Identity::Asked(lookup) => lookup.user(&self.client, &self.impersonation).await,
        }
    }
}
