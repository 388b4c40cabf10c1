//! In settings and reports, these types are the same text that their flags take.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{ClusterRule, NamespacePattern, ResourcePattern, Subject};

macro_rules! as_text {
    ($($name:ty),*) => {$(
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
                output.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                String::deserialize(input)?.parse().map_err(de::Error::custom)
            }
        }
    )*};
}

as_text!(ClusterRule, NamespacePattern, ResourcePattern, Subject);
