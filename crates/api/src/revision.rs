//! Resource versions that can be compared.

use std::fmt;

/// A numeric resourceVersion: a revision of the store behind one resource.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Revision(pub u64);

impl Revision {
    /// The store's first revision, at which it held nothing.
    pub const ORIGIN: Self = Self(1);

    /// The revision that `text` names. `None` for `0`, which means "any", and for opaque versions.
    pub fn parse(text: &str) -> Option<Self> {
        let digits = text.bytes().all(|byte| byte.is_ascii_digit());
        text.parse()
            .ok()
            .filter(|number| digits && *number > 0)
            .map(Self)
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
