//! Why an install could not be confined.

use corral_manifest::{Object, yaml};

/// Why an install could not be confined.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An object is malformed, or of a shape that cannot be confined.
    #[error(transparent)]
    Input(#[from] yaml::Error),
    /// The options contradict each other, or do not fit the input.
    #[error("{0}")]
    Options(String),
}

impl Error {
    /// A fault in the field of `object` at a JSON pointer.
    pub(crate) fn at(object: &Object, pointer: &str, cause: &str) -> Self {
        yaml::Error::within(object, pointer, cause).into()
    }
}
