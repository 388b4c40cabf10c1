//! The gate that forwards each caller's own token, for the server to judge. It remembers whose a
//! token is for a short while, by a digest and never by the token itself.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use corral_api::Status;
use corral_upstream::{Anonymous, Client};
use http::HeaderValue;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use tokio::sync::OnceCell;

use super::{Caller, Identity, Presented};

/// As long as the server itself trusts a token that it has checked.
const LIFETIME: Duration = Duration::from_secs(10);
const MOST_REMEMBERED: usize = 1024;

type Names = Mutex<HashMap<String, (Instant, Arc<OnceCell<Arc<str>>>)>>;

pub(crate) struct CallerGate {
    upstream: Anonymous,
    names: Arc<Names>,
}

impl CallerGate {
    pub(crate) fn new(upstream: Anonymous) -> Self {
        Self {
            upstream,
            names: Arc::default(),
        }
    }

    pub(super) fn admit(&self, presented: Presented) -> Result<Caller, Status> {
        let authorization = HeaderValue::from_bytes(&[b"Bearer ", &presented.token[..]].concat())
            .map_err(|_| {
            Status::new(401, "Unauthorized: the token holds a control character")
        })?;
        Ok(Caller {
            client: (self.upstream.for_caller(authorization)).with_headers(presented.headers),
            witness: None,
            identity: Identity::Asked(Lookup {
                names: self.names.clone(),
                digest: BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, &presented.token)),
                impersonation: presented.impersonation,
            }),
        })
    }
}

/// The question of who one caller is, asked only when somebody needs to know.
#[derive(Clone)]
pub(super) struct Lookup {
    names: Arc<Names>,
    digest: String,
    impersonation: String,
}

impl Lookup {
    pub(super) async fn identity(&self, client: &Client) -> Result<Arc<str>, Status> {
        let ask = || async {
            let user = match client.username().await {
                // A server before 1.28 knows the token, but cannot say whose it is.
                Err(status) if status.code == 404 => format!("token:{}", self.digest),
                outcome => outcome?,
            };
            Ok(format!("{user}{}", self.impersonation).into())
        };
        self.cell().get_or_try_init(ask).await.cloned()
    }

    fn cell(&self) -> Arc<OnceCell<Arc<str>>> {
        let mut names = self.names.lock();
        if names.len() >= MOST_REMEMBERED {
            // Tokens that the server refused go first, and so never push out good ones.
            names.retain(|_, (since, name)| since.elapsed() < LIFETIME && name.initialized());
        }
        if names.len() >= MOST_REMEMBERED {
            names.clear();
        }
        let fresh = || (Instant::now(), Arc::default());
        let key = format!("{}{}", self.digest, self.impersonation);
        let entry = names.entry(key).or_insert_with(fresh);
        if entry.0.elapsed() >= LIFETIME {
            *entry = fresh();
        }
        entry.1.clone()
    }
}
