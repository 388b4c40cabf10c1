//! Leaves objects out, in a way that gives nobody a right.
//!
//! A binding whose role is gone would grant whatever the cluster has under that name, so it goes
//! too. A role that overrides a built-in one stays, because the built-in one may be wider.

use std::collections::BTreeMap;

use corral_manifest::{Binding, Object, RoleRef, Roles};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Omission, Pattern, Placeholders, Sentence, pattern::any_matches};

/// Objects to leave out. An object must match every key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Omit {
    /// Their kinds, such as `Job`.
    pub kinds: Vec<Pattern>,
    /// Their names.
    pub names: Vec<Pattern>,
    /// Match only objects in a namespace that the scope does not name.
    #[serde(default)]
    pub outside_scope: bool,
    /// Why they are left out, and what is lost.
    pub why: Sentence,
}

impl Omit {
    fn matches(&self, object: &Object, install: &Placeholders) -> bool {
        let is_outside = object.namespace().is_some_and(|name| !install.names(name));
        any_matches(&self.kinds, object.kind())
            && any_matches(&self.names, object.name())
            && (is_outside || !self.outside_scope)
    }
}

/// The objects that stay, in their order, and those that do not.
pub(crate) fn leave_out(
    omits: &[Omit],
    objects: Vec<Object>,
    install: &Placeholders,
) -> (Vec<Object>, Vec<Omission>) {
    let home = &install.namespace;
    let built_in = Roles::read(&[], home).ok();
    let is_built_in = |object: &Object| {
        let role = RoleRef::to(object, home);
        object.is_role()
            && built_in
                .as_ref()
                .is_some_and(|roles| roles.rights(&role).is_some())
    };
    let mut reasons = BTreeMap::new();
    let mut roles = BTreeMap::new();
    for object in &objects {
        let omit = omits.iter().find(|omit| omit.matches(object, install));
        if let Some(omit) = omit.filter(|_| !is_built_in(object)) {
            reasons.insert(identity(object, home), &omit.why);
            if object.is_role() {
                roles.insert(RoleRef::to(object, home), &omit.why);
            }
        }
    }
    for object in objects.iter().filter(|object| object.is_binding()) {
        let binding = Binding::read(object.clone(), home);
        if let Some(why) = binding.ok().and_then(|binding| roles.get(&binding.role)) {
            reasons.entry(identity(object, home)).or_insert(why);
        }
    }

    let (mut kept, mut omissions) = (Vec::new(), Vec::new());
    for object in objects {
        match reasons.get(&identity(&object, home)) {
            Some(&why) => omissions.push(Omission::new(&object, why)),
            None => kept.push(object),
        }
    }
    (kept, omissions)
}

/// Objects of one identity go together. Otherwise one that a later one replaced would come back.
fn identity(object: &Object, home: &str) -> [String; 4] {
    let is_cluster_rbac =
        (object.is_role() || object.is_binding()) && object.kind().starts_with("Cluster");
    let namespace = object
        .namespace()
        .filter(|_| !is_cluster_rbac)
        .unwrap_or(home);
    [object.group(), object.kind(), namespace, object.name()].map(String::from)
}
