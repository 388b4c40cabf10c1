//! Roles and RoleBindings in namespaces outside the scope, which a second install of the same chart
//! would share.
//!
//! A leader's Lease moves into the install's namespace, where the sidecar sends the requests for it.
//! Whatever else a binding grants stays where it is, under a name of this install's.

use std::collections::{BTreeMap, BTreeSet};

use corral_api::GroupResource;
use corral_manifest::{Binding, Object, RoleRef, Roles, Subject};
use corral_rbac::{Right, Rights};

use crate::generate::{Generator, is_generated};
use crate::report::{Caution, DropReason, Finding};
use crate::{Error, Options, helm, outcome::Outcome, rights::resource_of};

/// For each account, the namespaces from which its Leases have moved.
pub(crate) type MovedLeases = BTreeMap<Subject, BTreeSet<String>>;

fn leases() -> GroupResource {
    GroupResource::new("coordination.k8s.io", "leases")
}

/// Returns `objects` with those bindings replaced. `accounts` are the install's own.
pub(crate) fn replace(
    objects: Vec<Object>,
    options: &Options,
    accounts: &BTreeSet<Subject>,
) -> Result<((Vec<Object>, MovedLeases), Outcome), Error> {
    let (mut out, mut moved) = (Outcome::default(), MovedLeases::new());
    let (home, scope) = (options.namespace.as_str(), options.scope());
    let is_foreign = |object: &Object| {
        let is_outside = |name| !scope.iter().any(|own| own == name);
        object.namespace().is_some_and(is_outside) && !is_generated(object) && !options.cluster_wide
    };
    let (roles, generator) = (Roles::read(&objects, home)?, Generator(home));
    let hooks = helm::HookOrder::of(&objects);
    let (mut rest, mut copied) = (Vec::new(), BTreeSet::new());
    for object in objects {
        if !object.is_binding() || object.kind() != "RoleBinding" || !is_foreign(&object) {
            rest.push(object);
            continue;
        }
        let binding = Binding::read(object, home)?;
        let (role, subjects) = (&binding.role, &binding.subjects);
        let namespace = binding.namespace.as_deref().unwrap_or_default();
        let name = generator.name(&format!("Binding:{}", binding.object.name()));
        let mut made = Vec::new();
        let mut rights = roles.rights(role).unwrap_or_default();
        let leads = rights
            .iter()
            .any(|one| resource_of(one) == leases() && !one.is_read())
            && subjects.iter().all(|subject| accounts.contains(subject))
            && options.confines(&leases());
        if leads {
            let (lock, older, others) = divide(&rights);
            let name = generator.name(&format!("Leases:{namespace}:{}", binding.object.name()));
            made.extend(generator.grant(&name, Some(home), &lock, subjects));
            out.lose(subjects, DropReason::MovedLease, &lock.union(&older));
            for subject in subjects {
                moved
                    .entry(subject.clone())
                    .or_default()
                    .insert(namespace.to_owned());
                out.warn(Caution::MovedLease, format!("{subject}, from {namespace}"));
            }
            rights = others;
        }
        if leads || role.namespace.is_some() && roles.is_own(role) {
            let copies = generator.grant(&name, Some(namespace), &rights, subjects);
            made.extend(copies.into_iter().filter(|_| !rights.is_empty()));
            copied.insert(role.clone());
        } else {
            made.push(generator.binding(&name, Some(namespace), role, subjects));
        }
        out.note(Finding::replaced(&binding.object, home));
        rest.extend(
            made.into_iter()
                .map(|one| hooks.like(one, &[&binding.object])),
        );
    }
    let still_bound = rest.iter().filter(|object| object.is_binding());
    let bound = still_bound.filter_map(|one| Some(Binding::read(one.clone(), home).ok()?.role));
    let bound = BTreeSet::from_iter(bound);
    rest.retain(|object| {
        let role = object.is_role().then(|| RoleRef::to(object, home));
        role.is_none_or(|role| !copied.contains(&role) || bound.contains(&role))
    });
    Ok(((rest, moved), out))
}

/// A leader's rights as those on its Lease and the Events about it, those on the older kinds of lock,
/// which client-go no longer uses, and all others.
fn divide(rights: &Rights) -> (Rights, Rights, Rights) {
    let is_on = |right: &Right, names: &[&str]| {
        matches!(right.group(), Some("" | "events.k8s.io"))
            && right.resource().is_some_and(|name| names.contains(&name))
    };
    let (lock, rest) =
        rights.partition(|one| resource_of(one) == leases() || is_on(one, &["events"]));
    let is_written = |right: &Right| {
        let mut all = rest.iter();
        all.any(|other| other.target == right.target && !other.is_read())
    };
    let (older, others) =
        rest.partition(|one| is_on(one, &["configmaps", "endpoints"]) && is_written(one));
    (lock, older, others)
}
