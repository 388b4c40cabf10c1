//! The kinds that the index is made of, and as much of their objects as it needs.

use std::collections::BTreeMap;

use corral_api::ResourceRule;
use serde::Deserialize;

use crate::Subject;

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
    pub(crate) metadata: Metadata,
    pub(crate) rules: Option<Vec<ResourceRule>>,
    role_ref: Reference,
    subjects: Option<Vec<Reference>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Metadata {
    namespace: String,
    name: String,
    pub(crate) labels: BTreeMap<String, String>,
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
        Binding {
            role: (home.to_owned(), self.role_ref.name.clone()),
            subjects: subjects.filter_map(|one| one.subject(namespace)).collect(),
        }
    }

    pub(crate) fn key(&self) -> Key {
        (self.metadata.namespace.clone(), self.metadata.name.clone())
    }
}

impl Reference {
    fn subject(&self, binding_namespace: &str) -> Option<Subject> {
        match (self.kind.as_str(), self.namespace.as_str()) {
            ("User", _) => Some(Subject::User(self.name.clone())),
            ("Group", _) => Some(Subject::Group(self.name.clone())),
            ("ServiceAccount", "") => Some(Subject::service_account(binding_namespace, &self.name)),
            ("ServiceAccount", namespace) => Some(Subject::service_account(namespace, &self.name)),
            _ => None,
        }
    }
}
