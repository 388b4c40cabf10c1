//! The input's own Roles and RoleBindings. Each stays in its one namespace, and is the tenant's
//! exactly where the server's escalation check would let her make it.

use std::collections::{BTreeMap, BTreeSet};

use corral_rbac::{
    Reach, Right, Rights, builtin,
    risk::{self, Where},
};

use super::{
    generate::{self, Generator},
    plan::{Bound, Plan},
};
use crate::{
    Binding, Object, RoleRef, Subject,
    report::{Dropped, Reason},
    roles::RBAC,
};

/// Places them all, and returns the names of the input's ClusterRoles that are still bound.
pub(super) fn place(
    plan: &mut Plan,
    roles: Vec<Object>,
    bindings: Vec<Binding>,
) -> BTreeSet<String> {
    let mut subjects = BTreeMap::<_, Vec<_>>::new();
    for binding in &bindings {
        subjects
            .entry(&binding.role)
            .or_default()
            .extend(binding.subjects.clone());
    }
    let mut remaining = BTreeMap::new();
    for role in roles {
        let reference = RoleRef::to(&role, &plan.options.namespace);
        let subjects = subjects.get(&reference).map_or(&[][..], Vec::as_slice);
        let rights = place_role(plan, role, &reference, subjects);
        remaining.insert(reference, rights);
    }
    let mut still_bound = BTreeSet::new();
    for binding in bindings {
        let namespace = binding.namespace.clone().unwrap_or_default();
        match (
            remaining.get(&binding.role),
            plan.roles.rights(&binding.role),
        ) {
            (Some(rights), _) => {
                place_by_rights(plan, binding.object, &namespace, rights, &binding.subjects)
            }
            (None, Some(rights)) => {
                still_bound.extend(place_shared(plan, binding, &namespace, rights))
            }
            (None, None) if !admit_unread(plan, &binding.role, &binding.subjects) => {}
            (None, None) if may_bind(plan, &namespace, &binding.role) => plan.keep(binding.object),
            (None, None) => plan.ask(binding.object, Reason::UnreadRole),
        }
    }
    still_bound
}

/// Places a Role, and returns the rights that it is left with.
fn place_role(
    plan: &mut Plan,
    mut role: Object,
    reference: &RoleRef,
    subjects: &[Subject],
) -> Rights {
    let namespace = reference.namespace.as_deref().unwrap_or_default();
    let written = plan.roles.rights(reference).unwrap_or_default();
    let (urls, rights) = written.partition(|right| right.group().is_none());
    let rights = narrow(plan, namespace, rights, subjects);
    if rights != written {
        role.edit(|value| value["rules"] = generate::rules(&rights));
    }
    move_urls(plan, reference, &urls, subjects);
    place_by_rights(plan, role, namespace, &rights, &[]);
    rights
}

/// The server refuses a Role that holds URLs; only a cluster-wide binding can grant them.
fn move_urls(plan: &mut Plan, role: &RoleRef, urls: &Rights, subjects: &[Subject]) {
    let urls = plan.restrict(subjects, urls.clone(), Bound::Everywhere);
    if urls.is_empty() || subjects.is_empty() {
        return;
    }
    let generator = Generator(&plan.options.namespace);
    let name = generator.name(&format!(
        "{}:{}:urls",
        role.namespace.as_deref().unwrap_or_default(),
        role.name
    ));
    plan.report.held_cluster_wide(subjects, &urls);
    for object in generator.grant(&name, None, &urls, subjects) {
        plan.ask(object, Reason::ClusterRights);
    }
}

/// `rights` without what does not exist and would only get them refused, and what flags forbid.
fn narrow(plan: &mut Plan, namespace: &str, rights: Rights, subjects: &[Subject]) -> Rights {
    let held = plan.installer.rights.get(namespace);
    let lacks = |right: &Right| !held.is_some_and(|held| held.covers(right));
    let (void, rights) =
        rights.partition(|right| plan.catalog.reach(right) == Reach::Nonexistent && lacks(right));
    let (idle, rights) = rights.partition(|right| {
        plan.options.no_cluster_objects && lacks(right) && has_no_effect(plan, right)
    });
    plan.report.drop_rights(subjects, &idle, Dropped::NoEffect);
    plan.report
        .drop_rights(subjects, &void, Dropped::Nonexistent);
    plan.restrict(subjects, rights, Bound::In(namespace))
}

/// Whether a right does nothing when bound in a namespace.
fn has_no_effect(plan: &Plan, right: &Right) -> bool {
    plan.catalog.reach(right) == Reach::Cluster
        && !matches!(right.base_resource(), Some("namespaces" | "clusterroles"))
}

fn may_grant(plan: &Plan, namespace: &str, rights: &Rights) -> bool {
    plan.may_write_rbac(namespace) && plan.installer.holds(namespace, rights)
}

/// Places a Role or a binding that grants `rights` to `subjects`.
fn place_by_rights(
    plan: &mut Plan,
    object: Object,
    namespace: &str,
    rights: &Rights,
    subjects: &[Subject],
) {
    let hers = may_grant(plan, namespace, rights);
    if hers {
        note_escapes(plan, namespace, subjects, rights);
    } else {
        plan.report.held_in(namespace, subjects, rights);
    }
    match (hers, plan.in_scope(namespace)) {
        (true, _) => plan.keep(object),
        (false, true) => plan.ask(object, Reason::RightsSheLacks),
        (false, false) => plan.ask(object, Reason::ForeignNamespace),
    }
}

/// What she grants herself goes unlisted, except for a way out: the verdict must not depend on
/// how much the installer holds.
fn note_escapes(plan: &mut Plan, namespace: &str, subjects: &[Subject], rights: &Rights) {
    for finding in risk::assess(rights, Where::Namespace, &plan.catalog) {
        if finding.escapes {
            plan.report.held_in(namespace, subjects, &finding.rights);
        }
    }
}

/// Places a binding to a ClusterRole or a built-in Role. Returns the role's name if it stays bound.
fn place_shared(
    plan: &mut Plan,
    binding: Binding,
    namespace: &str,
    written: Rights,
) -> Option<String> {
    let Binding {
        object,
        role,
        subjects,
        ..
    } = binding;
    let own = plan.roles.is_own(&role);
    if !own && holds_built_in(plan, namespace, &role) && !plan.options.strict {
        note_escapes(plan, namespace, &subjects, &written);
        plan.keep(object);
        return None;
    }
    let rights = if own || plan.options.strict || plan.options.no_cluster_objects {
        narrow(plan, namespace, without_urls(&written), &subjects)
    } else {
        without_urls(&written)
    };
    let hers = may_grant(plan, namespace, &rights) && !plan.roles.is_aggregated(&role);
    let cut =
        (plan.options.strict || plan.options.no_cluster_objects) && !rights.covers_all(&written);
    if cut || own && (hers || plan.options.no_cluster_objects) {
        // A binding's roleRef cannot change, so the copy takes a new name.
        let generator = Generator(&plan.options.namespace);
        let name = generator.name(&format!("Binding:{}", object.name()));
        plan.report.replace(&object);
        for (mut copy, subjects) in generator
            .grant(&name, Some(namespace), &rights, &subjects)
            .into_iter()
            .zip([&[][..], &subjects])
        {
            plan.release.hook_like(&mut copy, &[&object]);
            place_by_rights(plan, copy, namespace, &rights, subjects);
        }
        return None;
    }
    plan.report.held_in(namespace, &subjects, &rights);
    match (may_bind(plan, namespace, &role), plan.in_scope(namespace)) {
        (true, _) => plan.keep(object),
        (false, true) => plan.ask(object, Reason::RightsSheLacks),
        (false, false) => plan.ask(object, Reason::ForeignNamespace),
    }
    own.then_some(role.name)
}

/// A URL is in no namespace, so a RoleBinding grants none.
pub(super) fn without_urls(rights: &Rights) -> Rights {
    rights.filter(|right| right.group().is_some())
}

fn holds_built_in(plan: &Plan, namespace: &str, role: &RoleRef) -> bool {
    let rights = builtin::cluster_role(&role.name).filter(|_| role.namespace.is_none());
    rights.is_some_and(|rights| may_grant(plan, namespace, &rights))
}

/// Whether the installer may bind a role whose rights she may lack. Under `--delegate-to` she may,
/// and the role is noted as one to delegate.
pub(super) fn may_bind(plan: &mut Plan, namespace: &str, role: &RoleRef) -> bool {
    let options = plan.options;
    let resource = if role.namespace.is_some() {
        "roles"
    } else {
        "clusterroles"
    };
    let bind = Rights::from_iter([Right::new("bind", RBAC, resource).named(&role.name)]);
    let vouched = options.no_cluster_objects && options.cluster_role.as_ref() == Some(&role.name);
    if !plan.may_write_rbac(namespace) {
        return false;
    }
    if options.delegate_to.is_some() && role.namespace.is_none() {
        plan.delegated
            .entry(namespace.into())
            .or_default()
            .insert(role.name.clone());
        return true;
    }
    vouched || plan.installer.holds(namespace, &bind) || holds_built_in(plan, namespace, role)
}

/// Reports a role that we cannot read, and returns whether it may still be bound.
pub(super) fn admit_unread(plan: &mut Plan, role: &RoleRef, subjects: &[Subject]) -> bool {
    plan.report
        .unread(&role.name, subjects, !plan.options.strict);
    !plan.options.strict
}
