//! Places the input's own Roles and RoleBindings. Each stays in its one namespace. The tenant
//! applies it exactly where the server's escalation check would allow that.

use std::collections::{BTreeMap, BTreeSet};

use corral_manifest::{Binding, Object, RoleRef, Subject};
use corral_rbac::risk::Where;
use corral_rbac::{Reach, Right, Rights};

use crate::outcome::{Applier, Outcome};
use crate::report::{Caution, DropReason, Escape, Finding, Holding, Reason};
use crate::rights::{
    Target, admit_unread, escaping, restrict, tame, unguarded_admin_writes, without_urls,
};
use crate::{context::Context, generate, group::group};

/// The ClusterRoles that the output's RoleBindings refer to, by name.
#[derive(Default)]
pub(crate) struct BoundRoles {
    /// Those of the input.
    pub(crate) own: BTreeSet<String>,
    /// Those of the cluster, of which the input may hold parts.
    pub(crate) existing: BTreeSet<String>,
}

pub(crate) fn place(
    cx: &Context,
    roles: Vec<Object>,
    bindings: Vec<Binding>,
) -> (BoundRoles, Outcome) {
    let (mut bound, mut out) = (BoundRoles::default(), Outcome::default());
    bound.existing.extend(cx.options.cluster_role.clone());
    let subjects = bindings.iter().map(|one| (&one.role, one.subjects.clone()));
    let subjects: BTreeMap<_, Vec<_>> = group(subjects);
    let mut remaining = BTreeMap::new();
    for role in roles {
        let reference = RoleRef::to(&role, cx.home);
        let subjects = subjects.get(&reference).map_or(&[][..], Vec::as_slice);
        remaining.insert(reference, place_role(cx, role, subjects, &mut out));
    }
    for binding in bindings {
        let (role, subjects) = (&binding.role, &binding.subjects);
        if role.namespace.is_none() && !cx.roles.is_own(role) {
            bound.existing.insert(role.name.clone());
        }
        if let Some(rights) = remaining.get(role) {
            place_by_rights(cx, binding.object, rights, subjects, &mut out);
        } else if let Some(rights) = cx.roles.rights(role) {
            let still_bound = place_shared(cx, binding, &rights, &mut out);
            bound.own.extend(still_bound);
        } else if out.take(admit_unread(cx, role, subjects)) {
            let namespace = binding.namespace.unwrap_or_default();
            let applier = cx.binder(&namespace, role, Reason::UnreadRole);
            out.place(binding.object, applier);
        }
    }
    (bound, out)
}

/// Places a Role, and returns the rights that it is left with.
fn place_role(cx: &Context, mut role: Object, subjects: &[Subject], out: &mut Outcome) -> Rights {
    let reference = RoleRef::to(&role, cx.home);
    let namespace = reference.namespace.as_deref().unwrap_or_default();
    let written = cx.roles.rights(&reference).unwrap_or_default();
    let (urls, rights) = written.partition(|right| right.group().is_none());
    let rights = out.take(narrow(cx, namespace, &rights, subjects));
    if rights != written {
        generate::set_rules(&mut role, &rights);
    }
    // The server refuses a Role that holds URLs. Only a cluster-wide binding can grant them.
    let urls = out.take(restrict(cx, subjects, urls, Target::Everywhere));
    if !urls.is_empty() && !subjects.is_empty() {
        let name = (cx.generator).name(&format!("{namespace}:{}:urls", role.name()));
        out.hold(subjects, Holding::ClusterWide, &urls);
        let objects = cx.generator.grant(&name, None, &urls, subjects);
        out.ask(objects, Reason::ClusterRights);
    }
    match way_out(cx, &role, &rights, subjects) {
        Some(escape) if cx.options.strict => out.note(Finding::Withheld(escape, role.to_string())),
        found => {
            found
                .into_iter()
                .for_each(|escape| out.escape(escape, &role, ""));
            place_by_rights(cx, role, &rights, &[], out);
        }
    }
    rights
}

/// How a Role that the input binds to nobody can still be a way out. It replaces any Role of its name,
/// whose bindings then grant it, and the tenant can prepare those.
fn way_out(cx: &Context, role: &Object, rights: &Rights, subjects: &[Subject]) -> Option<Escape> {
    let namespace = role.namespace().unwrap_or(cx.home);
    if !subjects.is_empty() || cx.options.cluster_wide || cx.options.no_cluster_objects {
        return None;
    } else if !cx.in_scope(namespace) {
        return Some(Escape::ForeignObject);
    }
    let ways = escaping(cx, rights, Where::Namespace).union(&unguarded_admin_writes(cx, rights));
    (!cx.installer.holds(namespace, &ways)).then_some(Escape::ReplacesRole)
}

/// Removes the rights that the options forbid. Also removes those that grant nothing, if the
/// tenant lacks them, because the server would refuse the whole role for their sake.
fn narrow(
    cx: &Context,
    namespace: &str,
    rights: &Rights,
    subjects: &[Subject],
) -> (Rights, Outcome) {
    let held = cx.installer.rights.get(namespace);
    let lacks = |right: &Right| !held.is_some_and(|held| held.covers(right));
    let has_no_effect = |right: &Right| {
        cx.catalog.reach(right) == Reach::Cluster
            && !matches!(right.base_resource(), Some("namespaces" | "clusterroles"))
    };
    let (void, rights) =
        rights.partition(|right| cx.catalog.reach(right) == Reach::Nonexistent && lacks(right));
    let (idle, rights) =
        rights.partition(|one| cx.options.no_cluster_objects && lacks(one) && has_no_effect(one));
    let (rights, mut out) = restrict(cx, subjects, rights, Target::In(namespace));
    out.lose(subjects, DropReason::NoEffect, &idle);
    out.lose(subjects, DropReason::Nonexistent, &void);
    (rights, out)
}

/// Why the admin is asked for RBAC in `namespace`.
fn reason(cx: &Context, namespace: &str) -> Reason {
    match cx.in_scope(namespace) {
        true => Reason::TenantLacksRights,
        false => Reason::ForeignNamespace,
    }
}

/// Places a Role or a binding that grants `rights` to `subjects`.
///
/// What the tenant grants is not listed, except for rights that escape: the verdict must not depend
/// on how much the tenant holds.
fn place_by_rights(
    cx: &Context,
    object: Object,
    rights: &Rights,
    subjects: &[Subject],
    out: &mut Outcome,
) {
    let namespace = object.namespace().unwrap_or(cx.home).to_owned();
    let (applier, listed) = if cx.installer.may_grant(&namespace, rights) {
        (Applier::Tenant, escaping(cx, rights, Where::Namespace))
    } else {
        (Applier::Admin(reason(cx, &namespace)), rights.clone())
    };
    out.hold(subjects, Holding::InNamespace(namespace), &listed);
    out.place(object, applier);
}

/// Places a binding to a ClusterRole or a built-in Role, which holds `written`. Returns the role's
/// name if it is the input's and stays bound.
fn place_shared(
    cx: &Context,
    binding: Binding,
    written: &Rights,
    out: &mut Outcome,
) -> Option<String> {
    let (object, role, subjects) = (binding.object, binding.role, &binding.subjects);
    let namespace = &binding.namespace.unwrap_or_default();
    let (options, is_own) = (cx.options, cx.roles.is_own(&role));
    let (mut rights, here) = (
        without_urls(written),
        Holding::InNamespace(namespace.clone()),
    );
    let mut optional = cx.profiled.optional(subjects).map(|need| need.rights());
    let shrinks = cx.takes_in_others(&role)
        || !tame(cx, &rights, Where::Namespace).1.is_empty()
        || optional.any(|optional| !optional.intersect(&rights).is_empty());
    if !is_own && cx.holds_built_in(namespace, &role) && !options.strict && !shrinks {
        out.hold(subjects, here, &escaping(cx, written, Where::Namespace));
        out.place(object, Applier::Tenant);
        return None;
    }
    if is_own || options.is_restrictive() || shrinks {
        rights = out.take(narrow(cx, namespace, &rights, subjects));
    }
    let granted_by_tenant =
        cx.installer.may_grant(namespace, &rights) && !cx.roles.is_aggregated(&role);
    let is_cut = shrinks || options.is_restrictive() && !rights.covers_all(written);
    if is_cut || is_own && (granted_by_tenant || options.no_cluster_objects) {
        // A binding's roleRef cannot change, so the copy takes a new name.
        let name = cx.generator.name(&format!("Binding:{}", object.name()));
        let copies = (cx.generator).grant(&name, Some(namespace), &rights, subjects);
        let original = role;
        let [role, binding] = copies.map(|copy| cx.hooks.like(copy, &[&object]));
        out.note(Finding::replaced(&object, cx.home));
        if is_own && cx.roles.is_aggregated(&original) {
            out.warn(Caution::Flattened, &original.name);
        }
        place_by_rights(cx, role, &rights, &[], out);
        place_by_rights(cx, binding, &rights, subjects, out);
        return None;
    }
    out.hold(subjects, here, &rights);
    out.place(object, cx.binder(namespace, &role, reason(cx, namespace)));
    is_own.then_some(role.name)
}
