//! Refuses an input that cannot be confined, and sorts the rest by the pass that deals with it.

use std::collections::{BTreeMap, BTreeSet};

use corral_api::RBAC;
use corral_manifest::{Binding, Object, RoleRef, csv, hook, sidecar, yaml};
use serde_json::Value;

use super::{deletions, guards};
use crate::context::ADMISSION;
use crate::{Error, context::Context, generate::GRANT_LABEL, group::group};
use crate::{outcome::Outcome, report::Caution};

/// The input's objects. Each that is namespaced states its namespace, and no role or binding is
/// there twice.
#[derive(Default)]
pub(crate) struct Input {
    pub(crate) cluster: ClusterRbac,
    pub(crate) roles: Vec<Object>,
    pub(crate) role_bindings: Vec<Binding>,
    /// What an earlier run of the `deletions` pass made.
    pub(crate) for_deletions: Vec<Object>,
    pub(crate) others: Vec<Object>,
}

/// The ClusterRoles and ClusterRoleBindings that no pass has placed yet.
#[derive(Default)]
pub(crate) struct ClusterRbac {
    pub(crate) roles: Vec<Object>,
    pub(crate) bindings: Vec<Binding>,
}

impl Input {
    /// The names of the ClusterRoles that a binding of either kind refers to.
    pub(crate) fn bound_roles(&self) -> BTreeSet<String> {
        let bindings = self.cluster.bindings.iter().chain(&self.role_bindings);
        let shared = bindings.filter(|binding| binding.role.namespace.is_none());
        shared.map(|binding| binding.role.name.clone()).collect()
    }

    /// The names of the ClusterRoles that the install's settings mention, outside any `metadata`.
    pub(crate) fn mentioned_roles(&self) -> BTreeSet<String> {
        let mut pending = Vec::from_iter(
            self.others
                .iter()
                .filter(|one| !one.is_crd())
                .map(Object::value),
        );
        let mut words = BTreeSet::new();
        while let Some(value) = pending.pop() {
            match value {
                Value::String(text) => {
                    words.extend(text.split(|c: char| c.is_whitespace() || "=,\"'".contains(c)))
                }
                Value::Array(all) => pending.extend(all),
                Value::Object(all) => {
                    let settings = all.iter().filter(|(key, _)| {
                        !["metadata", "selector", "name"].contains(&key.as_str())
                    });
                    pending.extend(settings.map(|(_, value)| value));
                }
                _ => {}
            }
        }
        let names = self.cluster.roles.iter().map(Object::name);
        names
            .filter(|name| words.contains(name))
            .map(Into::into)
            .collect()
    }
}

/// Refuses the inputs that would be confined wrongly.
pub(crate) fn check(objects: &[Object], home: &str) -> Result<(), Error> {
    // If roles share a name and are installed at different times, a binding means now one and now
    // the other. What replaces the binding can hold only one set of rules.
    let roles = objects.iter().filter(|object| object.is_role());
    let roles = roles.map(|role| (RoleRef::to(role, home), [(hook::events(role), role)]));
    for namesakes in group::<_, _, BTreeMap<_, _>>(roles).values() {
        let mut pairs = namesakes.values().zip(namesakes.values().skip(1));
        if let Some((_, hook)) = pairs.find(|(a, b)| a.value()["rules"] != b.value()["rules"]) {
            let cause = "this hook shares its name with a role that has other rules; rename one of them, and the bindings that mean it";
            return Err(Error::at(hook, "/rules", cause));
        }
    }
    // It would replace a guard, and under the same field manager the server would not object.
    let is_reserved = |object: &&Object| {
        let name = object.name();
        object.group() == ADMISSION
            && (name.ends_with(".kube-corral") || name.starts_with("kube-corral-"))
            && !guards::is_own(object)
            && !deletions::is_own(object)
    };
    if let Some(policy) = objects.iter().find(is_reserved) {
        let cause = "this name is reserved for kube-corral's own policies; choose another";
        return Err(Error::at(policy, "/metadata/name", cause));
    }
    // A second run would take `grant` for one of the install's operators, and confine it.
    if let Some(grant) = objects.iter().find(|one| one.label(GRANT_LABEL).is_some()) {
        let cause = "this install is already confined by glob or selector; confine the original manifests again";
        return Err(Error::at(grant, "", cause));
    }
    Ok(())
}

pub(crate) fn sort(cx: &Context, mut objects: Vec<Object>) -> Result<(Input, Outcome), Error> {
    let (mut input, mut out) = (Input::default(), Outcome::default());
    for object in &mut objects {
        normalize(cx, object, &mut out)?;
    }
    // A repeated role or binding replaces the earlier one when applied, so only the last grants.
    let identity = |object: &Object| (object.to_string(), hook::events(object).map(str::to_owned));
    let last: BTreeMap<_, _> = objects.iter().map(identity).zip(0..).collect();
    let read = |object| Binding::read(object, cx.home);
    for (object, index) in objects.into_iter().zip(0..) {
        let is_named = !object.text_at("/metadata/name").is_empty();
        match (object.group(), object.kind()) {
            (RBAC, _) if is_named && last[&identity(&object)] != index => {}
            _ if deletions::is_own(&object) => input.for_deletions.push(object),
            (RBAC, "ClusterRole") => input.cluster.roles.push(object),
            (RBAC, "ClusterRoleBinding") => input.cluster.bindings.push(read(object)?),
            (RBAC, "Role") => input.roles.push(object),
            (RBAC, "RoleBinding") => input.role_bindings.push(read(object)?),
            _ => input.others.push(object),
        }
    }
    Ok((input, out))
}

/// Gives `object` a namespace if it needs one, and makes every tool read its rights alike.
fn normalize(cx: &Context, object: &mut Object, out: &mut Outcome) -> Result<(), Error> {
    if csv::is_csv(object) {
        let cause = "its rights are inside the object and OLM grants them, so this command cannot narrow them; run `kube-corral confine` on it or on its bundle folder";
        return Err(Error::at(object, "/kind", cause));
    }
    if let Some((pointer, wanted)) = sidecar::malformed(object.value()) {
        let cause = format!("{} must be {wanted}", pointer[1..].replace('/', "."));
        return Err(Error::at(object, &pointer, &cause));
    }
    let is_rbac = object.group() == RBAC;
    for found in object.ambiguities() {
        if is_rbac || found.what == yaml::IGNORED_CONTENT {
            let about = format!("{object}, line {}: {}", found.line, found.what);
            out.warn(Caution::AmbiguousYaml, about);
        }
    }
    if is_rbac {
        object.disambiguate();
    }
    // The server ignores a namespace on a cluster-scoped object, so an unknown kind can take one.
    let namespaced = cx.resource_of(object).is_none_or(|known| known.namespaced);
    if namespaced && object.namespace().is_none() {
        object.set_namespace(cx.home);
    }
    Ok(())
}
