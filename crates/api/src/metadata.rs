//! The metadata that every object has.

use std::collections::BTreeMap;

use serde::Deserialize;

/// The fields of an object's `metadata` that we read. One that is absent is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "the fields are those of the API")]
pub struct ObjectMeta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    #[serde(deserialize_with = "crate::review::or_default")]
    pub labels: BTreeMap<String, String>,
    pub deletion_timestamp: Option<String>,
}

/// An object of any kind, of which only the metadata is read.
#[derive(Debug, Deserialize)]
pub struct PartialObjectMetadata {
    /// Its metadata.
    #[serde(default)]
    pub metadata: ObjectMeta,
}
