//! Who may come in, and as whom they go on. The two credential modes are two types, and the one
//! that forwards callers' tokens holds no credential that a request could borrow.

mod caller;
mod own;
mod presented;

use std::sync::Arc;

use corral_api::Status;
use corral_upstream::Client;
use http::HeaderMap;

pub(crate) use self::caller::CallerGate;
use self::caller::Lookup;
pub(crate) use self::own::OwnGate;
use self::presented::Presented;
use crate::record::Witness;

pub(crate) enum Gate {
    Own(OwnGate),
    Caller(CallerGate),
}

impl Gate {
    /// Lets a request in, taking every credential out of its headers.
    pub(crate) fn admit(&self, headers: &mut HeaderMap) -> Result<Caller, Status> {
        let presented = Presented::take(headers)?;
        match self {
            Self::Own(gate) => gate.admit(presented),
            Self::Caller(gate) => gate.admit(presented),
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
    identity: Identity,
}

#[derive(Clone)]
enum Identity {
    Known(Arc<str>),
    Asked(Lookup),
}

impl Caller {
    /// The user's name, with any impersonation. It stays the same when a token rotates.
    ///
    /// A forwarded token counts as checked only once this has succeeded.
    pub(crate) async fn identity(&self) -> Result<Arc<str>, Status> {
        match &self.identity {
            Identity::Known(name) => Ok(name.clone()),
            Identity::Asked(lookup) => lookup.identity(&self.client).await,
        }
    }
}
