//! Places the input's own ClusterRoles. One that only fed a replaced binding is left out. Every
//! other goes to the admin, and none to the tenant.

use std::collections::BTreeSet;

use corral_api::RBAC;
use corral_manifest::{Object, RoleRef};
use corral_rbac::Right;

use super::{role_bindings::BoundRoles, shared_roles};
use crate::report::{Findings, Reason, granted_by_admin, held};
use crate::{context::Context, generate, outcome::Outcome};

/// `bound_before` names the roles that the input binds, `mentioned` those that its settings name,
/// and `bound` those that the output binds.
pub(crate) fn place(
    cx: &Context,
    roles: Vec<Object>,
    (bound_before, mentioned): (&BTreeSet<String>, &BTreeSet<String>),
    bound: &BoundRoles,
    findings: &Findings,
) -> Outcome {
    let mut out = Outcome::default();
    let granted = granted_by_admin(findings);
    let on_roles = granted.filter(|right| right.resource() == Some("clusterroles"));
    let named = BTreeSet::from_iter(on_roles.iter().filter_map(Right::name).map(String::from));
    // A program that makes cluster-wide bindings as it runs refers to its roles by name.
    let binds_later = granted.contains(&Right::new("create", RBAC, "clusterrolebindings"));
    let scoped = held(findings, |_, how| how.is_scoped());
    let binds_in_scope = scoped.covers(&Right::new("create", RBAC, "rolebindings"));
    let mut used = cx.profiled.bound_roles.clone();
    used.extend(named);
    used.extend(
        mentioned
            .difference(bound_before)
            .filter(|_| binds_in_scope)
            .cloned(),
    );

    for role in roles {
        let (name, family) = (role.name(), cx.family(role.name()));
        let extends_built_in = (family.iter()).any(|up| !cx.roles.is_own(&RoleRef::cluster(up)));
        let mut tops = family.iter().filter(|up| !cx.parents.contains_key(**up));
        let reason = if cx.feeds(name, &bound.own) {
            match generate::is_generated(&role) {
                true => Reason::TenantLacksRights,
                false => Reason::BoundRole,
            }
        } else if cx.feeds(name, &bound.existing) {
            Reason::ExtendsBoundRole
        } else if extends_built_in {
            Reason::AggregatedRole
        } else if generate::is_generated(&role) && bound_before.contains(name) {
            continue;
        } else if binds_later || cx.feeds(name, &used) {
            Reason::RoleUsedAtRunTime
        } else if bound_before.contains(name) || tops.all(|top| bound_before.contains(*top)) {
            // Its label may make it a part of a role that is in the cluster but not in the input.
            if cx.roles.joins_unknown(name).is_empty() {
                continue;
            }
            Reason::AggregatedRole
        } else {
            Reason::UnboundRole
        };
        let is_part = family
            .iter()
            .any(|up| *up != name && bound_before.contains(*up));
        let role = out.take(shared_roles::judge(cx, role, reason, is_part));
        out.ask(role, reason);
    }
    out
}
