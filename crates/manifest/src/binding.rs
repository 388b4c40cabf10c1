//! A binding of either kind. One that the server would refuse is an error with its position.

use crate::{Object, RoleRef, Subject, list::items, yaml::Error};

/// A RoleBinding or ClusterRoleBinding.
#[derive(Debug, Clone)]
pub struct Binding {
    /// The object as it was read.
    pub object: Object,
    /// Where it grants; `None` is everywhere.
    pub namespace: Option<String>,
    /// What it grants.
    pub role: RoleRef,
    /// To whom.
    pub subjects: Vec<Subject>,
}

impl Binding {
    /// Reads a binding of either kind. What states no namespace is in `home`.
    pub fn read(object: Object, home: &str) -> Result<Self, Error> {
        let namespace =
            (object.kind() == "RoleBinding").then(|| object.namespace().unwrap_or(home).to_owned());
        let name = object.text_at("/roleRef/name").to_owned();
        let refuse = |pointer: &str, cause| Error::within(&object, pointer, cause);
        let role = match (object.text_at("/roleRef/kind"), &namespace) {
            _ if name.is_empty() => return Err(refuse("/roleRef", "roleRef.name is missing")),
            ("ClusterRole", _) => RoleRef::cluster(&name),
            ("Role", Some(_)) => RoleRef {
                namespace: namespace.clone(),
                name,
            },
            _ => {
                let cause = "roleRef.kind must be ClusterRole, or Role in a RoleBinding";
                return Err(refuse("/roleRef", cause));
            }
        };
        let listed = &object.value()["subjects"];
        if !listed.is_array() && !listed.is_null() {
            return Err(refuse("/subjects", "subjects must be a list"));
        }
        let mut subjects = Vec::new();
        for (index, subject) in items(listed).enumerate() {
            let subject = Subject::from_value(subject, namespace.as_deref().unwrap_or(home));
            let cause = "a subject needs a name, and the kind ServiceAccount, User or Group";
            subjects.push(subject.ok_or_else(|| refuse(&format!("/subjects/{index}"), cause))?);
        }
        Ok(Self {
            object,
            namespace,
            role,
            subjects,
        })
    }

    /// The binding less the subjects that `leaves` picks, unless that takes its last one.
    pub fn without(mut self, leaves: impl Fn(&Subject) -> bool) -> Option<Self> {
        if !self.subjects.iter().any(&leaves) {
            return Some(self);
        }
        self.subjects.retain(|subject| !leaves(subject));
        let subjects = self.subjects.iter().map(Subject::to_value).collect();
        self.object.edit(|value| value["subjects"] = subjects);
        (!self.subjects.is_empty()).then_some(self)
    }
}
