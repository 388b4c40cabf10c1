//! `--cluster-wide`: every ClusterRoleBinding keeps its reach. Under `--aggregate`, an account's
//! rights move unchanged into the base of its aggregated role.

use std::collections::{BTreeMap, BTreeSet};

use corral_rbac::Rights;

use super::{aggregates, extensible, generate::Generator, helm, plan::Plan};
use crate::{Binding, Object, Subject, report::Reason};

/// Asks for the bindings, and for the roles that they need, which it takes out of `roles`.
pub(super) fn keep(plan: &mut Plan, roles: &mut Vec<Object>, bindings: Vec<Binding>) {
    let mut bases = BTreeMap::<Subject, Rights>::new();
    let mut bound = BTreeSet::new();
    for binding in bindings {
        let rights = plan.roles.rights(&binding.role);
        match &rights {
            Some(rights) => {
                plan.report.held_before(&binding.subjects, rights);
                plan.report.held_cluster_wide(&binding.subjects, rights);
            }
            None => plan
                .report
                .unread(&binding.role.name, &binding.subjects, true),
        }
        let aggregates = plan.options.aggregate && !helm::is_hook(&binding.object);
        let chosen = |subject: &Subject| aggregates && matches!(subject, Subject::Account { .. });
        // A copy of a role that is aggregated already would miss the parts added to it later.
        let moved = rights.filter(|_| !plan.roles.is_aggregated(&binding.role));
        for account in binding.subjects.iter().filter(|subject| chosen(subject)) {
            let base = bases.entry(account.clone()).or_default();
            base.extend(moved.clone().unwrap_or_default());
        }
        let original = binding.object.clone();
        match binding.without(|subject| moved.is_some() && chosen(subject)) {
            Some(rest) => {
                bound.insert(rest.role.name);
                plan.ask(rest.object, Reason::ClusterRights);
            }
            None => plan.report.replace(&original),
        }
    }
    let parents = plan.roles.aggregation();
    for role in roles.extract_if(.., |role| {
        let family = aggregates::family(&parents, role.name());
        family.iter().any(|name| bound.contains(*name))
    }) {
        plan.ask(role, Reason::ClusterRights);
    }
    let generator = Generator(&plan.options.namespace);
    for (account, rights) in bases {
        let stem = generator.name_for(&account);
        let made = format!("{stem}{}", extensible::AGGREGATE);
        // The output of an earlier run keeps the role that it has.
        if !bound.contains(&made) {
            let role = extensible::ask(plan, &stem, &rights);
            let binding = generator.binding(&role.name, None, &role, &[account]);
            plan.ask(binding, Reason::Extensible);
        } else if !rights.is_empty() {
            let name = format!("{stem}:cluster");
            for object in generator.grant(&name, None, &rights, &[account]) {
                plan.ask(object, Reason::ClusterRights);
            }
        }
    }
}
