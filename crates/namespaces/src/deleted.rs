//! The named namespaces that were seen deleted, kept across restarts.
//!
//! To an identity with no cluster-wide right, a deleted namespace answers 403 like one whose
//! RoleBinding was lost, so this is its only proof.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

const FILE: &str = "deleted-namespaces.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    namespaces: BTreeSet<String>,
}

pub(super) struct DeletedFile {
    folder: Option<PathBuf>,
    names: BTreeSet<String>,
}

impl DeletedFile {
    /// What `folder` remembers. Forgetting is safe: it makes requests fail, not come back short.
    pub(super) fn open(folder: Option<PathBuf>) -> Self {
        let names = folder
            .as_ref()
            .map(|folder| folder.join(FILE))
            .and_then(|path| {
                read(&path)
                    .inspect_err(|cause| tracing::warn!("ignoring {}: {cause}", path.display()))
                    .ok()
            });
        Self {
            folder,
            names: names.unwrap_or_default(),
        }
    }

    pub(super) fn names(&self) -> &BTreeSet<String> {
        &self.names
    }

    pub(super) fn keep(&mut self, names: &BTreeSet<String>) {
        if *names == self.names {
            return;
        }
        self.names.clone_from(names);
        if let Some(folder) = &self.folder
            && let Err(cause) = write(folder, names.clone())
        {
            let path = folder.join(FILE);
            tracing::warn!(
                "cannot write {}: {cause}; a restart will forget which namespaces were deleted",
                path.display()
            );
        }
    }
}

fn read(path: &Path) -> io::Result<BTreeSet<String>> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeSet::new()),
        bytes => bytes?,
    };
    match serde_json::from_slice(&bytes)? {
        Stored {
            version: VERSION,
            namespaces,
        } => Ok(namespaces),
        Stored { version, .. } => Err(io::Error::other(format!("version {version} is not known"))),
    }
}

fn write(folder: &Path, namespaces: BTreeSet<String>) -> io::Result<()> {
    let version = VERSION;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(&serde_json::to_vec(&Stored {
        version,
        namespaces,
    })?)?;
    file.persist(folder.join(FILE))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_or_newer_file_is_ignored_and_then_replaced() {
        for text in ["{\"vers", r#"{"version":2,"namespaces":["a"]}"#] {
            let folder = tempfile::tempdir().unwrap();
            std::fs::write(folder.path().join(FILE), text).unwrap();
            let open = || DeletedFile::open(Some(folder.path().to_owned()));
            assert!(open().names().is_empty());
            let names = BTreeSet::from(["b".to_owned()]);
            open().keep(&names);
            assert_eq!(open().names(), &names);
        }
    }
}
