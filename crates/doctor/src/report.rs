//! What `doctor` found. As JSON it is a versioned format that scripts rely on, so within a version
//! fields are only added.

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};

/// What one identity can and cannot read in one scope.
///
/// Each resource that the cluster can list is in exactly one of `resources`, `cluster_resources`
/// and `passed_through`, unless its group is in `unanswered`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub(crate) version: u32,
    /// The user's name, as the server knows it.
    pub identity: String,
    /// The namespaces that were examined.
    pub namespaces: Vec<String>,
    /// Named namespaces that are being deleted or don't exist, and were not examined.
    pub leaving: Vec<String>,
    /// The resources that the proxy reads one namespace at a time.
    pub resources: Vec<MergedResource>,
    /// Cluster-scoped resources, except Namespaces when they are merged.
    pub cluster_resources: Vec<ClusterWideResource>,
    /// Namespaced resources that the scope leaves alone.
    pub passed_through: Vec<ClusterWideResource>,
    /// The rights with which the identity can go around the scope.
    pub beyond_scope: BeyondScope,
    /// Group versions whose discovery failed, and whose resources are missing here.
    pub unanswered: Vec<String>,
    /// A role and its binding, as YAML, for the cluster and for each namespace that has a gap.
    #[serde(serialize_with = "concatenated")]
    pub yaml: Vec<String>,
}

/// A resource that is read one namespace at a time. Each examined namespace is either in `sees` or
/// in exactly one entry of `lacks`.
#[derive(Debug, Serialize)]
pub struct MergedResource {
    /// Its plural and group.
    pub resource: String,
    /// The namespaces in which no right is missing.
    pub sees: Vec<String>,
    /// The other namespaces.
    pub lacks: Vec<Gap>,
}

/// Namespaces in which the same verbs are missing.
#[derive(Debug, Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gap {
    /// Some of `get`, `list` and `watch`; never none.
    pub verbs: BTreeSet<String>,
    /// Where they are missing.
    pub namespaces: Vec<String>,
}

/// A resource that is read across the cluster.
#[derive(Debug, Serialize)]
pub struct ClusterWideResource {
    /// Its plural and group.
    pub resource: String,
    /// How it is read, as `--cluster-resource` spells it.
    pub mode: String,
    /// The verbs that this mode needs and the identity lacks.
    pub lacks: BTreeSet<String>,
    /// A flag with which the proxy needs none of those verbs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flag: Option<String>,
}

/// Cluster-wide rights on resources that the scope confines.
#[derive(Debug, Serialize)]
pub struct BeyondScope {
    /// The rights, as text for people.
    pub rights: Vec<String>,
    /// The server's own words on what grants them.
    pub reasons: BTreeSet<String>,
}

fn concatenated<S: Serializer>(parts: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&parts.concat())
}
