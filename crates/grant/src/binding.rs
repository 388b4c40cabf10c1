//! The RoleBinding that a grant wants, and how it knows its own. No I/O.
//!
//! A name cannot be edited, so the name says whose a binding is. Putting the label on another
//! binding does not get that one deleted, and taking it off ours does not save ours.

use corral_api::{RBAC, Subject};
use serde_json::{Value, json};

const PREFIX: &str = "corral:grant:";
const LABEL: &str = "kube-corral/grant";
/// The version of the name and the label.
const FORMAT: &str = "v1";

/// One ClusterRole, given to some subjects.
#[derive(Debug, Clone)]
pub struct Grant {
    pub(crate) name: String,
    pub(crate) role: String,
    subjects: Vec<Value>,
    /// The `ownerReferences` that its bindings must have, if it has an owner.
    pub(crate) owners: Option<Value>,
}

/// How a binding with a grant's name compares with the one that it wants.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Found {
    Exact,
    /// Its subjects, its label or its owner differ.
    Drifted,
    /// It refers to another role, which no edit can change.
    OtherRole,
    /// It was deleted, and a finalizer keeps it. It grants for as long as it has subjects.
    Lingering {
        grants: bool,
    },
    /// It lacks our label, and does not give our role to any of our subjects.
    Foreign,
}

impl Grant {
    /// `name` tells this grant from all others, and holds neither `/` nor `%`.
    pub fn new(name: &str, role: &str, subjects: &[Subject]) -> Self {
        Self {
            name: format!("{PREFIX}{name}"),
            role: role.into(),
            subjects: subjects.iter().map(Subject::to_value).collect(),
            owners: None,
        }
    }

    /// The name of its RoleBindings.
    pub fn binding_name(&self) -> &str {
        &self.name
    }

    pub(crate) fn binding(&self, namespace: &str) -> Value {
        self.repaired(json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "RoleBinding",
            "metadata": {"name": self.name, "namespace": namespace},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": self.role},
        }))
    }

    /// `binding` with our label, subjects and owner. What others added to its metadata stays.
    pub(crate) fn repaired(&self, mut binding: Value) -> Value {
        binding["metadata"]["labels"][LABEL] = FORMAT.into();
        binding["subjects"] = self.subjects.clone().into();
        if let Some(owners) = &self.owners {
            binding["metadata"]["ownerReferences"] = owners.clone();
        }
        binding
    }

    pub(crate) fn judge(&self, binding: &Value) -> Found {
        let (metadata, role) = (&binding["metadata"], &binding["roleRef"]);
        let subjects = binding["subjects"]
            .as_array()
            .map_or(&[][..], Vec::as_slice);
        let marked = metadata["labels"][LABEL] == FORMAT;
        let same_role = role["kind"] == "ClusterRole" && role["name"] == self.role.as_str();
        let serves_us = same_role && subjects.iter().any(|one| self.subjects.contains(one));
        if !marked && !serves_us {
            Found::Foreign
        } else if !metadata["deletionTimestamp"].is_null() {
            Found::Lingering {
                grants: !subjects.is_empty(),
            }
        } else if !same_role {
            Found::OtherRole
        } else if self.repaired(binding.clone()) == *binding {
            Found::Exact
        } else {
            Found::Drifted
        }
    }
}
