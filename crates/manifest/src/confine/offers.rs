//! Rights for the tenant herself, which are granted only when a flag names her.

use std::{mem, slice};

use corral_rbac::{Right, Rights};

use super::{generate::Generator, plan::Plan};
use crate::{Subject, report::Reason, roles::RBAC};

/// Lets her give the operator work: its namespaced custom resources, in the scope.
pub(super) fn custom_resources(plan: &mut Plan) {
    let verbs = [
        "get", "list", "watch", "create", "update", "patch", "delete",
    ];
    let own = plan
        .custom_resources()
        .filter(|resource| resource.namespaced);
    let rights: Rights = own
        .flat_map(|resource| verbs.map(|verb| Right::new(verb, &resource.group, &resource.name)))
        .collect();
    let Some(subject) = plan
        .options
        .custom_resources_to
        .as_ref()
        .filter(|_| !rights.is_empty())
    else {
        plan.report.offers_custom_resources = !plan.grantable.covers_all(&rights);
        return;
    };
    let groups: std::collections::BTreeSet<_> = rights.iter().filter_map(Right::group).collect();
    let purpose = format!("Use:{}", groups.first().unwrap_or(&""));
    for namespace in plan.options.scope() {
        grant(
            plan,
            &purpose,
            &namespace,
            subject,
            &rights,
            Reason::CustomResources,
        );
        // The admin's part is applied first, so the install's own custom objects can now be hers.
        plan.installer
            .rights
            .entry(namespace)
            .or_default()
            .extend(rights.clone());
    }
}

/// Lets her bind exactly the ClusterRoles that her part refers to. The server checks `bind` in the
/// binding's namespace, so a Role confers it there and nowhere else.
pub(super) fn delegate(plan: &mut Plan) {
    let Some(subject) = &plan.options.delegate_to else {
        return;
    };
    for (namespace, roles) in mem::take(&mut plan.delegated) {
        for role in roles {
            let bind = Right::new("bind", RBAC, "clusterroles").named(&role);
            let own_prefix = Generator(&plan.options.namespace).name("");
            let purpose = format!("Bind:{}", role.strip_prefix(&own_prefix).unwrap_or(&role));
            grant(
                plan,
                &purpose,
                &namespace,
                subject,
                &Rights::from_iter([bind]),
                Reason::Delegation,
            );
        }
    }
}

fn grant(
    plan: &mut Plan,
    purpose: &str,
    namespace: &str,
    subject: &Subject,
    rights: &Rights,
    reason: Reason,
) {
    let generator = Generator(&plan.options.namespace);
    plan.report.give_tenant(subject, rights);
    for object in generator.grant(
        &generator.name(purpose),
        Some(namespace),
        rights,
        slice::from_ref(subject),
    ) {
        plan.ask(object, reason);
    }
}
