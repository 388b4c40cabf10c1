//! A value that a kubeconfig holds, or names the file of.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// A token, a certificate or a key.
pub(crate) enum Material {
    Inline(Vec<u8>),
    File(PathBuf),
}

/// A file's inode, length and time of change.
pub(crate) type Stamp = Option<(u64, u64, i64, i64)>;

impl Material {
    pub(crate) fn read(&self) -> Result<Vec<u8>, String> {
        match self {
            Self::Inline(bytes) => Ok(bytes.clone()),
            Self::File(path) => match crate::bounded::read_file(path) {
                Ok(bytes) => Ok(encoding_rs::UTF_8.decode(&bytes).0.as_bytes().to_vec()),
                Err(cause) => Err(format!("cannot read {}: {cause}", path.display())),
            },
        }
    }

    pub(crate) fn stamp(&self) -> Stamp {
        let Self::File(path) = self else { return None };
        let file = std::fs::metadata(path).ok()?;
        Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
    }
}
