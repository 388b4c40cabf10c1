//! A binding of either kind. One that the server would refuse is an error with its position.

use crate::{Object, RoleRef, Subject, yaml::Error};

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
        let role = match (object.text_at("/roleRef/kind"), &namespace) {
            _ if name.is_empty() => {
                return Err(Error::within(
                    &object,
                    "/roleRef",
                    "roleRef.name is missing",
                ));
            }
            ("ClusterRole", _) => RoleRef {
                namespace: None,
                name,
            },
            ("Role", Some(_)) => RoleRef {
                namespace: namespace.clone(),
                name,
            },
            _ => {
                return Err(Error::within(
                    &object,
                    "/roleRef",
                    "roleRef.kind must be ClusterRole, or Role in a RoleBinding",
                ));
            }
        };
        let listed = &object.value()["subjects"];
        if !listed.is_array() && !listed.is_null() {
            return Err(Error::within(
                &object,
                "/subjects",
                "subjects must be a list",
            ));
        }
        let read = |(index, subject)| {
            Subject::from_value(subject, namespace.as_deref().unwrap_or(home)).ok_or_else(|| {
                let cause = "a subject needs a name, and the kind ServiceAccount, User or Group";
                Error::within(&object, &format!("/subjects/{index}"), cause)
            })
        };
        let subjects = listed
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .map(read)
            .collect::<Result<_, _>>()?;
        Ok(Self {
            object,
            namespace,
            role,
            subjects,
        })
    }

    /// The binding less the subjects that `leaves` picks, unless that takes its last one.
    pub(crate) fn without(mut self, leaves: impl Fn(&Subject) -> bool) -> Option<Self> {
        if !self.subjects.iter().any(&leaves) {
            return Some(self);
        }
        self.subjects.retain(|subject| !leaves(subject));
        let subjects = self.subjects.iter().map(Subject::to_value).collect();
        self.object.edit(|value| value["subjects"] = subjects);
        (!self.subjects.is_empty()).then_some(self)
    }
}
