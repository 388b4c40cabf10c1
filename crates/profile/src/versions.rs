//! The releases for which a profile was written. They are compared by major and minor number.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A major and a minor number, such as `"1.20"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
#[schemars(with = "String")]
pub struct Version(u32, u32);

impl Version {
    /// The release that an image's tag names. `latest` names none, and nor does `0.0.x`, which is
    /// what a chart holds until its release is built.
    pub(crate) fn of_tag(tag: &str) -> Option<Self> {
        let mut numbers = tag.trim_start_matches('v').split(['.', '-', '_']);
        let version = Self(numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?);
        (tag.contains('.') && version != Self(0, 0)).then_some(version)
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.strip_prefix('v').unwrap_or(text).split_once('.');
        numbers
            .and_then(|(major, minor)| Some(Self(major.parse().ok()?, minor.parse().ok()?)))
            .ok_or_else(|| format!("{text:?} is not a major and a minor number, such as \"1.20\""))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        crate::read::parsed(input)
    }
}

/// A range of the operator's releases, with both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Versions {
    /// The oldest.
    pub from: Version,
    /// The newest.
    pub through: Version,
}

impl Versions {
    pub(crate) fn contains(self, version: Version) -> bool {
        (self.from..=self.through).contains(&version)
    }
}

impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.from == self.through {
            return write!(f, "{}", self.from);
        }
        write!(f, "{} to {}", self.from, self.through)
    }
}
