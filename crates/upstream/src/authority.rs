//! The authorities that vouch for a server. Their file is read again for each new connection, so a
//! rotation needs no restart. While it is missing or half-written, the last good ones stay in use.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::material::Material;
use crate::tls::Trust;

type Reading = Result<Vec<u8>, String>;

pub(crate) struct Authorities {
    source: Option<Material>,
    /// What the source last held, and the last trust that could be made of it.
    last: Mutex<(Reading, Arc<Trust>)>,
}

impl Authorities {
    /// Those in `source`, or the system's if there is none.
    pub(crate) fn new(source: Option<Material>) -> Result<Self, String> {
        let pem = source.as_ref().map(Material::read).transpose()?;
        let trust = Trust::new(pem.as_deref())?;
        let last = Mutex::new((Ok(pem.unwrap_or_default()), trust.into()));
        Ok(Self { source, last })
    }

    pub(crate) fn current(&self) -> Arc<Trust> {
        let mut last = self.last.lock();
        let now = self.source.as_ref().map(Material::read);
        if let Some(now) = now.filter(|now| *now != last.0) {
            match now.clone().and_then(|pem| Trust::new(Some(&pem))) {
                Ok(trust) => {
                    tracing::info!("the cluster's certificate authority has changed");
                    last.1 = trust.into();
                }
                Err(cause) => tracing::warn!("keeping the last certificate authority: {cause}"),
            }
            last.0 = now;
        }
        last.1.clone()
    }
}

/// A trust that never changes.
impl From<Trust> for Authorities {
    fn from(trust: Trust) -> Self {
        Self {
            source: None,
            last: Mutex::new((Ok(Vec::new()), trust.into())),
        }
    }
}
