//! The record of served namespaces, kept in the state folder. A client outlives a restart of the
//! proxy, and still holds the objects that it was served.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use corral_scope::Served;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{PRIVATE, StateError, at, write};

const FILE: &str = "served-namespaces.json";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u64,
    #[serde(flatten)]
    served: T,
}

/// A [`Served`] record that is written again whenever it changes. The default one has no file.
#[derive(Default)]
pub(crate) struct ServedFile {
    path: Option<PathBuf>,
    served: Mutex<Served>,
}

impl ServedFile {
    /// A damaged file is refused, since forgetting what was served could shorten a list.
    pub(crate) fn open(folder: &Path) -> Result<Self, StateError> {
        let path = folder.join(FILE);
        let served = match std::fs::read(&path) {
            Ok(bytes) => parse(&bytes, &path)?,
            Err(cause) if cause.kind() == ErrorKind::NotFound => Served::default(),
            Err(cause) => return Err(at("read", &path)(cause)),
        };
        Ok(Self {
            path: Some(path),
            served: served.into(),
        })
    }

    pub(crate) fn get(&self) -> MutexGuard<'_, Served> {
        self.served.lock()
    }

    pub(crate) fn namespaces(&self) -> BTreeSet<String> {
        self.get().namespaces().cloned().collect()
    }

    /// Applies `change`, and saves the record if that returns true.
    pub(crate) fn update(&self, change: impl FnOnce(&mut Served) -> bool) {
        let mut served = self.get();
        if let (true, Some(path)) = (change(&mut served), &self.path) {
            let stored = json!(Stored {
                version: VERSION,
                served: &*served
            });
            if let Err(error) = write(path, stored.to_string().as_bytes(), PRIVATE) {
                tracing::warn!("{error}; a restart will forget which namespaces were served");
            }
        }
    }
}

fn parse(bytes: &[u8], path: &Path) -> Result<Served, StateError> {
    let value: Value = serde_json::from_slice(bytes).unwrap_or_default();
    if let Some(version @ 2..) = value["version"].as_u64() {
        return Err(StateError::Newer(path.into(), version));
    }
    let stored = Stored::deserialize(value).map_err(|_| StateError::CorruptServed(path.into()))?;
    Ok(stored.served)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_is_read_and_a_damaged_or_newer_file_is_refused() {
        let parsed = |text: &str| parse(text.as_bytes(), Path::new(FILE));
        let served = parsed(r#"{"version":1,"namespaces":{"a":{"me":["pods"]}}}"#).unwrap();
        assert_eq!(served.any_listed("me", "a").unwrap().resource, "pods");
        assert!(matches!(
            parsed("{\"vers"),
            Err(StateError::CorruptServed(_))
        ));
        assert!(matches!(
            parsed(r#"{"version":2}"#),
            Err(StateError::Newer(_, 2))
        ));
    }
}
