//! Somebody whom a gate has let in.

use std::sync::{Arc, LazyLock};

use corral_api::{Status, User};
use corral_upstream::{Charge, Client};

use super::users::Lookup;
use crate::{quota::Quota, record::RequestRecorder};

static UNLIMITED: LazyLock<Arc<Quota>> = LazyLock::new(Arc::default);

/// The sender of one request, and what that request counts against.
#[derive(Clone)]
pub struct Caller {
    /// Speaks as the caller, with their user agent and impersonation.
    pub client: Client,
    /// The limits on what is held for them.
    pub quota: Arc<Quota>,
    /// What this request has taken of a limit. A tunnel keeps it for as long as it is open.
    pub charge: Option<Arc<Charge>>,
    /// Set under `--record`.
    pub(crate) recorder: Option<Arc<RequestRecorder>>,
    /// The same caller without impersonation, if the request has any.
    pub(crate) sender: Option<Box<Caller>>,
    /// The `Impersonate-*` headers, in a fixed order.
    impersonation: String,
    who: Who,
}

#[derive(Clone)]
pub(super) enum Who {
    Known(Arc<User>),
    Asked(Lookup),
}

impl Caller {
    pub(super) fn new(client: Client, who: Who, impersonation: String) -> Self {
        Self {
            client,
            quota: UNLIMITED.clone(),
            charge: None,
            recorder: None,
            sender: None,
            impersonation,
            who,
        }
    }

    /// `user`, for whom `client` speaks.
    pub fn known(client: Client, user: User) -> Self {
        Self::new(client, Who::Known(user.into()), String::new())
    }

    /// The name of `user`, who is this caller, with any impersonation. It survives a token rotation.
    pub(crate) fn identity_as(&self, user: &User) -> Arc<str> {
        format!("{}{}", user.name, self.impersonation).into()
    }

    /// Finds out who they are, once for the rest of the request.
    pub async fn identify(&mut self) -> Result<Arc<User>, Status> {
        let user = self.user().await?;
        self.who = Who::Known(user.clone());
        Ok(user)
    }

    /// Who they are. A forwarded token counts as checked only once this has succeeded.
    pub async fn user(&self) -> Result<Arc<User>, Status> {
        match &self.who {
            Who::Known(user) => Ok(user.clone()),
            Who::Asked(lookup) => lookup.user(&self.client, &self.impersonation).await,
        }
    }
}
