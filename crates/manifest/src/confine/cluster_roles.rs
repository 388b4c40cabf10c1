//! The input's own ClusterRoles. One that only fed a replaced binding is left out; every other goes
//! to the admin, and none to the tenant.

use std::collections::BTreeSet;

use corral_rbac::{
    Right,
    risk::{self, Where},
};

use super::{
    aggregates, generate,
    plan::{Bound, Plan},
};
use crate::{
    Object, RoleRef,
    report::{Caution, Reason},
    roles::RBAC,
};

/// `consumed` are the roles that the input binds, and `still_bound` those that the output does.
pub(super) fn place(
    plan: &mut Plan,
    roles: Vec<Object>,
    consumed: &BTreeSet<String>,
    still_bound: &BTreeSet<String>,
) {
    let parents = plan.roles.aggregation();
    let named: BTreeSet<_> = plan
        .report
        .granted_by_admin()
        .flatten()
        .filter(|right| right.resource() == Some("clusterroles"))
        .filter_map(|right| right.name().map(String::from))
        .collect();
    // A program that makes cluster-wide bindings as it runs refers to its roles by name.
    let bind = Right::new("create", RBAC, "clusterrolebindings");
    let binds_later = plan
        .report
        .granted_by_admin()
        .any(|rights| rights.contains(&bind));

    for mut role in roles {
        let family = aggregates::family(&parents, role.name());
        let is_own = |name: &str| plan.roles.is_own(&RoleRef::cluster(name));
        let extends_built_in = family.iter().any(|name| !is_own(name));
        let tops = || family.iter().filter(|name| !parents.contains_key(**name));
        let reason = if family.iter().any(|name| still_bound.contains(*name)) {
            Reason::RightsSheLacks
        } else if extends_built_in {
            Reason::AggregatedRole
        } else if generate::is_generated(&role) && consumed.contains(role.name()) {
            continue;
        } else if binds_later || family.iter().any(|name| named.contains(*name)) {
            Reason::RoleUsedAtRunTime
        } else if consumed.contains(role.name()) || tops().all(|name| consumed.contains(*name)) {
            continue;
        } else {
            Reason::UnboundRole
        };
        if extends_built_in {
            guard_built_in(plan, &mut role);
        }
        plan.ask(role, reason);
    }
}

/// A role that extends `admin` reaches the tenant too, so an escape in it must not pass unseen.
fn guard_built_in(plan: &mut Plan, role: &mut Object) {
    let rights = plan
        .roles
        .rights(&RoleRef::to(role, ""))
        .unwrap_or_default();
    if !risk::assess(&rights, Where::Namespace, &plan.catalog)
        .iter()
        .any(|finding| finding.escapes)
    {
        return;
    }
    if plan.options.strict {
        let safe = plan.restrict(&[], rights, Bound::InScope);
        role.edit(|value| value["rules"] = generate::rules(&safe));
    } else {
        plan.report.caution(Caution::DangerousAggregate, &*role);
    }
}
