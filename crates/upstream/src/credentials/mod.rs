//! Credentials that stay current. However many requests find one expired or rejected at the same
//! moment, it is renewed once.

mod oidc;
mod plugin;
mod policy;
mod stored;

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use jiff::Timestamp;
use tokio::sync::Mutex;

pub(crate) use self::oidc::Oidc;
pub(crate) use self::plugin::{Interactive, Plugin};
pub(crate) use self::policy::{Policy, Rule, clean};
use self::stored::Reloading;
pub(crate) use self::stored::Stored;
use crate::tls::ClientCertificate;

/// An issuer that failed, or gave the same rejected credential again, is left alone for this long.
const REST: Duration = Duration::from_secs(1);

/// What one request is sent with.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Credential {
    pub(crate) authorization: Option<HeaderValue>,
    pub(crate) certificate: Option<ClientCertificate>,
}

struct Issued {
    credential: Credential,
    expires: Option<Timestamp>,
}

pub(crate) enum Issuer {
    Plugin(Plugin),
    Oidc(Oidc),
}

#[derive(Default)]
pub(crate) struct Credentials {
    stored: Reloading,
    renewing: Option<Arc<Mutex<Renewing>>>,
}

struct Renewing {
    issuer: Issuer,
    last: Option<Result<Issued, String>>,
    rest_until: Instant,
}

impl Credentials {
    pub(crate) fn new(stored: Stored, issuer: Option<Issuer>) -> Result<Self, String> {
        let renewing = issuer.map(|issuer| Renewing {
            issuer,
            last: None,
            rest_until: Instant::now(),
        });
        Ok(Self {
            stored: Reloading::new(stored)?,
            renewing: renewing.map(|renewing| Arc::new(renewing.into())),
        })
    }

    /// The credential to use now. `rejected` is one that the server has just answered with 401.
    pub(crate) async fn current(
        &self,
        rejected: Option<&Credential>,
    ) -> Result<Credential, String> {
        let stored = self.stored.current(rejected.is_some());
        let Some(renewing) = &self.renewing else {
            return Ok(stored);
        };
        let mut renewing = renewing.clone().lock_owned().await;
        let issued = match renewing.cached(rejected) {
            Some(outcome) => outcome,
            // In a task, so that a login goes on when the request that began it gives up.
            None => tokio::spawn(async move { renewing.renew().await })
                .await
                .map_err(|error| error.to_string())?,
        }?;
        Ok(Credential {
            certificate: stored.certificate.or(issued.certificate),
            ..issued
        })
    }
}

impl Renewing {
    fn cached(&self, rejected: Option<&Credential>) -> Option<Result<Credential, String>> {
        let resting = Instant::now() < self.rest_until;
        match self.last.as_ref()? {
            Ok(issued) => {
                let ours = &issued.credential;
                let expired = issued.expires.is_some_and(|at| at <= Timestamp::now());
                let refused = rejected.is_some_and(|other| {
                    other.authorization == ours.authorization
                        && (ours.certificate.is_none() || other.certificate == ours.certificate)
                });
                (resting || !(expired || refused)).then(|| Ok(ours.clone()))
            }
            Err(failure) => resting.then(|| Err(failure.clone())),
        }
    }

    async fn renew(&mut self) -> Result<Credential, String> {
        let outcome = match &mut self.issuer {
            Issuer::Plugin(plugin) => plugin.run().await,
            Issuer::Oidc(oidc) => oidc.token(self.last.is_none()).await,
        };
        let progress = match (&self.last, &outcome) {
            (Some(Ok(old)), Ok(new)) => old.credential != new.credential,
            (_, new) => new.is_ok(),
        };
        if !progress {
            self.rest_until = Instant::now() + REST;
        }
        match self.last.insert(outcome) {
            Ok(issued) => Ok(issued.credential.clone()),
            Err(failure) => Err(failure.clone()),
        }
    }
}

fn bearer(token: &[u8]) -> Result<HeaderValue, String> {
    let token = token.trim_ascii();
    if token.is_empty() {
        return Err("the token is empty".into());
    }
    let mut value = HeaderValue::from_bytes(&[b"Bearer ", token].concat())
        .map_err(|_| "the token holds a line break or another control character")?;
    value.set_sensitive(true);
    Ok(value)
}

pub(crate) fn basic(user: &str, password: &str) -> HeaderValue {
    let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
    let mut value =
        HeaderValue::try_from(format!("Basic {encoded}")).expect("base64 fits a header");
    value.set_sensitive(true);
    value
}
