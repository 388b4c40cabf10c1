//! YAML and JSON read as kubectl reads them, and written so that every tool agrees.
//!
//! A difference from kubectl could hide a right from us, so scalars, merges, duplicate keys,
//! document separators and lists all follow its rules rather than the YAML specification's.

mod emit;
mod locate;
mod resource_list;
mod scalar;
mod splice;
mod stream;
#[cfg(test)]
mod tests;
mod tree;

pub use emit::to_string;
pub(crate) use locate::{Lines, locate};
pub use resource_list::read_resource_list;
pub(crate) use splice::splice;
pub use stream::read;
pub(crate) use stream::read_list;

use crate::{Object, Position};

/// The most bytes that [`read`] takes.
pub const MAX_BYTES: usize = 64 << 20;
/// The deepest nesting that [`read`] takes.
const MAX_DEPTH: usize = 120;
/// The most keys and values that [`read`] takes. Each costs far more memory than its text.
const MAX_VALUES: usize = 4_000_000;
/// The most memory that anchors and aliases may copy in one file.
const MAX_ALIAS_BYTES: usize = 64 << 20;

pub(crate) const IGNORED_CONTENT: &str =
    "content after the end of the document, which kubectl ignores";
pub(crate) const HIDDEN_LIST: &str =
    "items in a kind that is no list, which kubectl applies in its place";

/// Input that kubectl or the server would refuse, or that is past a limit.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{at}: {cause}")]
pub struct Error {
    /// Where the fault is.
    pub at: Position,
    /// What it is.
    pub cause: String,
}

impl Error {
    /// A fault in the field of `object` at a JSON pointer.
    pub fn within(object: &Object, pointer: &str, cause: impl std::fmt::Display) -> Self {
        let generated = || Position {
            file: "(generated)".into(),
            line: 1,
        };
        Self {
            at: object.position(pointer).unwrap_or_else(generated),
            cause: format!("{object}: {cause}"),
        }
    }
}

/// A fault on a line that is counted from the start of its document.
struct Fault {
    line: usize,
    cause: String,
}

impl Fault {
    fn new(line: usize, cause: impl Into<String>) -> Self {
        Self {
            line,
            cause: cause.into(),
        }
    }
}

/// The first document of `text`, whatever it holds, unless it is broken.
pub(crate) fn read_value(text: &str) -> Option<serde_json::Value> {
    let tree = tree::parse(text, &mut Default::default());
    tree.ok().map(|tree| tree.value)
}

/// The objects as one YAML stream. Those that were not changed keep their bytes and comments.
pub fn write<'a>(objects: impl IntoIterator<Item = &'a Object>) -> String {
    let mut out = String::new();
    for object in objects {
        object.write(&mut out);
    }
    out
}
