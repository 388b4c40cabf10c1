//! Rights for the tenant, which are granted only when an option says who the tenant is.

use std::{collections::BTreeSet, slice};

use corral_api::RBAC;
use corral_manifest::Object;
use corral_rbac::{Right, Rights};

use crate::context::Context;
use crate::outcome::{Applier, Outcome};
use crate::report::{Finding, Holding, Reason};

const VERBS: [&str; 7] = [
    "get", "list", "watch", "create", "update", "patch", "delete",
];

/// Lets the tenant use the install's namespaced custom resources in the scope, and so give the
/// operator work. Returns the rights that this grants.
pub(crate) fn custom_resources(cx: &Context) -> (Rights, Outcome) {
    let mut out = Outcome::default();
    let own = cx.custom_resources().filter(|own| own.namespaced);
    let rights = own.flat_map(|own| VERBS.map(|verb| Right::new(verb, &own.group, &own.name)));
    let rights = Rights::from_iter(rights);
    let first_group = rights.iter().filter_map(Right::group).min();
    let (Some(tenant), Some(group)) = (&cx.options.custom_resources_to, first_group) else {
        if !cx.grantable.covers_all(&rights) {
            out.note(Finding::TenantLacksCustomResources);
        }
        return (Rights::default(), out);
    };
    let (name, tenant) = (format!("Use:{group}"), slice::from_ref(tenant));
    out.hold(tenant, Holding::GivenToTenant, &rights);
    let name = cx.generator.name(&name);
    for namespace in &cx.scope {
        let objects = cx.generator.grant(&name, Some(namespace), &rights, tenant);
        out.ask(objects, Reason::CustomResources);
    }
    (rights, out)
}

/// Lets the tenant bind exactly the ClusterRoles that the delegated bindings among `placed` refer
/// to. The server checks `bind` in the binding's namespace, so a Role confers it there only.
pub(crate) fn delegate(cx: &Context, placed: &[(Object, Applier)]) -> Outcome {
    let mut out = Outcome::default();
    let (tenant, prefix) = (cx.options.delegate_to.as_slice(), cx.generator.name(""));
    let delegated = placed.iter().filter(|(_, by)| *by == Applier::Delegate);
    let roles = delegated.map(|(one, _)| (one.namespace(), one.text_at("/roleRef/name")));
    for (namespace, role) in BTreeSet::from_iter(roles) {
        let rights = Rights::from_iter([Right::new("bind", RBAC, "clusterroles").named(role)]);
        let short = role.strip_prefix(&prefix).unwrap_or(role);
        let name = cx.generator.name(&format!("Bind:{short}"));
        out.hold(tenant, Holding::GivenToTenant, &rights);
        let objects = cx.generator.grant(&name, namespace, &rights, tenant);
        out.ask(objects, Reason::Delegation);
    }
    out
}
