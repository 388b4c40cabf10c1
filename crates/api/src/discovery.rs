//! The documents in which a server says what it serves.

use serde::Deserialize;

use crate::GroupVersion;

/// The server lists a custom resource's verbs in this order, and sorts those of any other.
pub const CUSTOM_VERBS: [&str; 8] = [
    "delete",
    "deletecollection",
    "get",
    "list",
    "patch",
    "create",
    "update",
    "watch",
];

/// `/apis`
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct ApiGroupList {
    /// Every group but the core one.
    pub groups: Vec<ApiGroup>,
}

/// `/apis/GROUP`
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct ApiGroup {
    /// The group's name.
    pub name: String,
    /// Its versions, the preferred one first.
    pub versions: Vec<GroupVersionEntry>,
}

impl ApiGroup {
    /// Its versions, the preferred one first.
    pub fn group_versions(&self) -> impl Iterator<Item = GroupVersion> {
        self.versions
            .iter()
            .map(|entry| GroupVersion::new(&self.name, &entry.version))
    }
}

/// One version of an [`ApiGroup`].
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct GroupVersionEntry {
    /// Such as `v1`.
    pub version: String,
}

/// `/apis/GROUP/VERSION`
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct ApiResourceList {
    /// Resources and subresources.
    #[serde(deserialize_with = "crate::review::or_default")]
    pub resources: Vec<ApiResource>,
}

/// A resource, or a subresource if its name holds a slash.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ApiResource {
    /// The plural, or `plural/subresource`.
    pub name: String,
    /// The singular.
    pub singular_name: String,
    /// The kind of its objects.
    pub kind: String,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
    /// What can be done with it.
    #[serde(deserialize_with = "crate::review::or_default")]
    pub verbs: Vec<String>,
    /// Abbreviations that kubectl takes.
    pub short_names: Vec<String>,
    /// Sets such as `all` that it belongs to.
    pub categories: Vec<String>,
    /// A digest of the version in which it is stored.
    pub storage_version_hash: String,
}

impl ApiResource {
    /// Whether a CustomResourceDefinition defines it.
    pub fn is_custom(&self) -> bool {
        self.verbs == CUSTOM_VERBS
    }

    /// Whether it is served with `verb`.
    pub fn supports(&self, verb: &str) -> bool {
        self.verbs.iter().any(|known| known == verb)
    }
}
