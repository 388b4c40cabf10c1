//! The kinds that the index is made of, and as much of their objects as it needs.

use corral_api::{ObjectMeta, ResourceRule, Subject};
use serde::Deserialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Namespace,
    Role,
    ClusterRole,
    RoleBinding,
    ClusterRoleBinding,
}

impl Kind {
    pub(crate) const ALL: [Self; 5] = [
        Self::Namespace,
        Self::Role,
        Self::ClusterRole,
        Self::RoleBinding,
        Self::ClusterRoleBinding,
    ];

    /// Where all objects of this kind are listed and watched.
    pub(crate) fn path(self) -> String {
        let plural = format!("{self:?}s").to_lowercase();
        match self {
            Self::Namespace => format!("/api/v1/{plural}"),
            _ => format!("/apis/rbac.authorization.k8s.io/v1/{plural}"),
        }
    }
}

/// What we read of an object of any of those kinds.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Object {
    pub(crate) metadata: ObjectMeta,
    pub(crate) rules: Option<Vec<ResourceRule>>,
    role_ref: Reference,
    subjects: Option<Vec<Reference>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Reference {
    kind: String,
    namespace: String,
    name: String,
}

/// A namespace and a name. The namespace is empty for the cluster's own.
pub(crate) type Key = (String, String);

#[derive(Debug, PartialEq)]
pub(crate) struct Binding {
    pub(crate) role: Key,
    pub(crate) subjects: Vec<Subject>,
}

impl Object {
    /// The object, read as a binding of either kind.
    pub(crate) fn binding(&self) -> Binding {
        let namespace = &self.metadata.namespace;
        let home = if self.role_ref.kind == "Role" {
            namespace
        } else {
            ""
        };
        let subjects = self.subjects.iter().flatten();
        let read = |one: &Reference| {
            Subject::from_binding(&one.kind, &one.namespace, &one.name, namespace)
        };
        Binding {
            role: (home.to_owned(), self.role_ref.name.clone()),
            subjects: subjects.filter_map(read).collect(),
        }
    }

    pub(crate) fn key(&self) -> Key {
        (self.metadata.namespace.clone(), self.metadata.name.clone())
    }
}
