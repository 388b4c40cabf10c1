//! Places the input's own ClusterRoles. One that only fed a replaced binding is left out. Every
//! other goes to the admin, and none to the tenant.

use std::collections::BTreeSet;

use corral_api::RBAC;
use corral_guard::is_reserved_domain;
use corral_manifest::{Object, RoleRef};
use corral_rbac::{Catalog, Reach, Right, Rights, builtin};

use super::role_bindings::BoundRoles;
use crate::report::{
    Caution, DropReason, Escape, Finding, Findings, Reason, granted_by_admin, held,
};
use crate::{Phase, context::Context, extensible, generate, outcome::Outcome};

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

    for mut role in roles {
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
        let rights = cx.roles.rights(&RoleRef::cluster(name)).unwrap_or_default();
        if replaces_another(cx, name) && !cx.options.no_cluster_objects {
            if cx.options.strict {
                out.note(Finding::Withheld(Escape::ReplacesRole, role.to_string()));
                continue;
            }
            out.escape(Escape::ReplacesRole, &role, "");
        } else if extends_built_in || !cx.roles.joins_unknown(name).is_empty() {
            let added = added_for_others(cx, &family, &rights);
            if added.is_empty() || cx.options.no_cluster_objects {
                out.ask([role], reason);
                continue;
            } else if cx.options.strict
                && (extends_built_in || Phase::of(reason) == Phase::Optional)
            {
                out.lose(&[], DropReason::Escapes, &added);
                generate::set_rules(&mut role, &rights.filter(|right| !added.contains(right)));
            } else if Phase::of(reason) == Phase::Optional {
                out.warn(Caution::DangerousAggregate, &role);
            } else if extends_built_in {
                out.escape(Escape::ExtendsOthers, &role, "");
            }
        }
        out.ask([role], reason);
    }
    out
}

/// Whether a role of this name would overwrite one that is bound cluster-wide already: one of
/// Kubernetes' own, or one that we made for any install.
fn replaces_another(cx: &Context, name: &str) -> bool {
    let is_for_the_scope = name.starts_with(&cx.generator.name(""))
        && (extensible::stem(name).is_some()
            || name.contains(":extension")
            || [":namespaced", ":parts"]
                .iter()
                .any(|end| name.ends_with(end)));
    builtin::cluster_role(name).is_some() || name.starts_with("corral:") && !is_for_the_scope
}

/// What a role gives to everybody who holds one of `family`, beyond the install's own kinds and
/// reads of other add-ons' kinds.
fn added_for_others(cx: &Context, family: &BTreeSet<&str>, rights: &Rights) -> Rights {
    let weakest = ["view", "edit", "admin"]
        .into_iter()
        .find(|name| family.contains(name));
    let held = weakest.and_then(builtin::cluster_role).unwrap_or_default();
    let own = BTreeSet::from_iter(cx.custom_resources().map(|kind| kind.group.as_str()));
    // A chart's roles also name the groups of the project's components that it does not install.
    let project = |group: &str| Vec::from_iter(group.rsplit('.').take(2)).join(".");
    let is_sibling = |group: &str| {
        let is_known =
            cx.catalog.iter().any(|one| one.group == group) || Catalog::is_common_group(group);
        !is_known
            && !is_reserved_domain(group)
            && own.iter().any(|one| project(one) == project(group))
    };
    let is_plain = |right: &Right| {
        let group = right.group().unwrap_or("*");
        let is_add_ons = group != "*" && !cx.catalog.is_builtin_group(group);
        own.contains(group)
            || is_sibling(group)
            || right.is_read() && (is_add_ons || group.ends_with("metrics.k8s.io"))
    };
    let each =
        rights.filter(|right| !is_plain(right) && cx.catalog.reach(right) != Reach::Nonexistent);
    each.subtract(&held)
}
