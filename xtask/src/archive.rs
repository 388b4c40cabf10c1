//! Tar archives that depend only on what is in them: no time, owner or order of insertion.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use flate2::{Compression, write::GzEncoder};
use tar::{EntryType, Header};

/// Files by their path in the archive. All belong to root and can be read by anyone.
#[derive(Default)]
pub(crate) struct Archive(BTreeMap<PathBuf, (u32, Vec<u8>)>);

impl Archive {
    pub(crate) fn file(&mut self, path: impl Into<PathBuf>, bytes: impl Into<Vec<u8>>) {
        self.0.insert(path.into(), (0o644, bytes.into()));
    }

    pub(crate) fn program(&mut self, path: impl Into<PathBuf>, source: &Path) -> io::Result<()> {
        self.0.insert(path.into(), (0o755, fs::read(source)?));
        Ok(())
    }

    /// Adds the file or the whole folder `source` as `path`.
    pub(crate) fn copy(&mut self, path: impl AsRef<Path>, source: &Path) -> io::Result<()> {
        if !source.is_dir() {
            self.file(path.as_ref(), fs::read(source)?);
            return Ok(());
        }
        for entry in fs::read_dir(source)? {
            let entry = entry?;
            self.copy(path.as_ref().join(entry.file_name()), &entry.path())?;
        }
        Ok(())
    }

    pub(crate) fn tar(&self) -> io::Result<Vec<u8>> {
        let folders = self.0.keys().flat_map(|path| path.ancestors().skip(1));
        let folders: BTreeSet<_> = folders.filter(|path| path.parent().is_some()).collect();
        let mut tar = tar::Builder::new(Vec::new());
        let mut append = |path: &Path, kind, mode, bytes: &[u8]| {
            let mut header = Header::new_ustar();
            header.set_entry_type(kind);
            header.set_mode(mode);
            header.set_uid(0);
            header.set_gid(0);
            header.set_size(bytes.len() as u64);
            tar.append_data(&mut header, path.strip_prefix("/").unwrap_or(path), bytes)
        };
        for folder in folders {
            append(folder, EntryType::Directory, 0o755, &[])?;
        }
        for (path, (mode, bytes)) in &self.0 {
            append(path, EntryType::Regular, *mode, bytes)?;
        }
        tar.into_inner()
    }
}

pub(crate) fn gzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(bytes)?;
    gzip.finish()
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, bytes);
    (hash.as_ref().iter().map(|byte| format!("{byte:02x}"))).collect()
}
