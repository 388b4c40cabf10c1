//! Credentials in a kubeconfig, or in files that it names. A file is read again when it changes;
//! while it is missing or half-written, the last good credential stays in use.

use http::HeaderValue;
use parking_lot::Mutex;

use super::{Credential, bearer};
use crate::material::{Material, Stamp};
use crate::tls::ClientCertificate;

#[derive(Default)]
pub(crate) struct Stored {
    pub(crate) token: Option<Material>,
    pub(crate) basic: Option<HeaderValue>,
    /// The chain, and the key.
    pub(crate) certificate: Option<(Material, Material)>,
}

impl Stored {
    fn read(&self) -> Result<Credential, String> {
        let token = self.token.as_ref().map(|token| bearer(&token.read()?));
        let pair = self.certificate.as_ref();
        let pair =
            pair.map(|(chain, key)| ClientCertificate::from_pem(&chain.read()?, &key.read()?));
        Ok(Credential {
            authorization: token.transpose()?.or_else(|| self.basic.clone()),
            certificate: pair.transpose()?,
        })
    }

    fn stamps(&self) -> [Stamp; 3] {
        let (chain, key) = self.certificate.as_ref().map(|(a, b)| (a, b)).unzip();
        [self.token.as_ref(), chain, key].map(|material| material?.stamp())
    }
}

#[derive(Default)]
pub(super) struct Reloading {
    stored: Stored,
    last: Mutex<([Stamp; 3], Credential)>,
}

impl Reloading {
    pub(super) fn new(stored: Stored) -> Result<Self, String> {
        let last = (stored.stamps(), stored.read()?).into();
        Ok(Self { stored, last })
    }

    pub(super) fn current(&self, force: bool) -> Credential {
        let stamps = self.stored.stamps();
        let mut last = self.last.lock();
        if force || last.0 != stamps {
            last.0 = stamps;
            match self.stored.read() {
                Ok(credential) => last.1 = credential,
                Err(cause) => tracing::warn!("keeping the last credentials: {cause}"),
            }
        }
        last.1.clone()
    }
}
