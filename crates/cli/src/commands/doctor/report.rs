//! The findings. As JSON they are a versioned format, which scripts rely on.

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    pub(super) version: u32,
    pub(super) identity: String,
    pub(super) namespaces: Vec<String>,
    /// Named namespaces that are being deleted or don't exist, and were not examined.
    pub(super) leaving: Vec<String>,
    pub(super) resources: Vec<Merged>,
    pub(super) cluster_resources: Vec<Unmerged>,
    /// Namespaced resources that the scope leaves alone.
    pub(super) passed_through: Vec<Unmerged>,
    pub(super) beyond_scope: Beyond,
    /// Group versions whose discovery failed, and whose resources are missing here.
    pub(super) unanswered: Vec<String>,
    pub(super) yaml: Grants,
}

impl Report {
    pub(super) const VERSION: u32 = 1;
}

/// A resource that is read a namespace at a time.
#[derive(Serialize)]
pub(super) struct Merged {
    pub(super) resource: String,
    pub(super) sees: Vec<String>,
    pub(super) lacks: Vec<Gap>,
}

/// Namespaces that lack the same verbs.
#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Gap {
    pub(super) verbs: BTreeSet<String>,
    pub(super) namespaces: Vec<String>,
}

/// A resource that is read across the cluster.
#[derive(Serialize)]
pub(super) struct Unmerged {
    pub(super) resource: String,
    pub(super) mode: String,
    pub(super) lacks: BTreeSet<String>,
    /// The flag that does without the lacking right.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) flag: Option<String>,
}

/// Cluster-wide rights on resources that the scope confines.
#[derive(Serialize)]
pub(super) struct Beyond {
    pub(super) rights: Vec<String>,
    /// The server's own words on what grants them.
    pub(super) reasons: BTreeSet<String>,
}

/// A role and its binding, as YAML, for each place with a gap.
pub(super) struct Grants(pub(super) Vec<String>);

impl Serialize for Grants {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.concat())
    }
}
