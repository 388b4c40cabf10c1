//! Reading to the end of what may have none.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

/// For a kubeconfig, a file that it names, and what a plugin prints.
pub(crate) const MOST_CONFIG_BYTES: usize = 16 << 20;

/// All of a kubeconfig, or of a file that it names.
pub(crate) fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    read_all(File::open(path)?, MOST_CONFIG_BYTES)
}

/// All of `source`, unless that is more than `most` bytes.
pub(crate) fn read_all(source: impl Read, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(most as u64 + 1).read_to_end(&mut bytes)? > most {
        return Err(too_large(most));
    }
    Ok(bytes)
}

pub(crate) fn too_large(most: usize) -> io::Error {
    let message = format!("it is larger than the limit of {} MiB", most >> 20);
    io::Error::new(ErrorKind::FileTooLarge, message)
}
