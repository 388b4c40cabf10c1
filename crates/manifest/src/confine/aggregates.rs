//! Aggregated roles that stay live. An operator such as Crossplane adds parts to its role as it
//! runs, so when only some resources are confined the role stays bound cluster-wide, and its parts
//! in the input lose the confined rights.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    generate::{self, Generator},
    plan::Plan,
    split::Split,
};
use crate::{Binding, Object, RoleRef, report::Reason};

/// `name`, and every role that takes in its rules.
pub(super) fn family<'a>(
    parents: &'a BTreeMap<String, Vec<String>>,
    name: &'a str,
) -> BTreeSet<&'a str> {
    let (mut family, mut pending) = (BTreeSet::from([name]), vec![name]);
    while let Some(name) = pending.pop() {
        let above = parents.get(name).into_iter().flatten().map(String::as_str);
        pending.extend(above.filter(|parent| family.insert(parent)));
    }
    family
}

/// Keeps the roles that can stay live, taking them out of `roles`, and returns their names.
pub(super) fn keep_live(
    plan: &mut Plan,
    roles: &mut Vec<Object>,
    cluster_bindings: &[Binding],
    role_bindings: &[Binding],
) -> BTreeSet<String> {
    let options = plan.options;
    if !options.is_partial()
        || options.strict
        || options.no_cluster_objects
        || options.cluster_role.is_some()
    {
        return BTreeSet::new();
    }
    let parents = plan.roles.aggregation();
    let bound = cluster_bindings.iter().map(|binding| &binding.role);
    let mut live: BTreeSet<_> = bound
        .filter(|role| plan.roles.is_own(role) && plan.roles.is_aggregated(role))
        .map(|role| role.name.clone())
        .collect();
    // A part can be cut only if it is the install's own, and serves no RoleBinding or built-in role.
    let fixed = |name: &&str| {
        let role = RoleRef::cluster(name);
        !plan.roles.is_own(&role) || role_bindings.iter().any(|binding| binding.role == role)
    };
    for family in parents
        .keys()
        .map(|part| family(&parents, part))
        .filter(|family| family.iter().any(fixed))
    {
        live.retain(|name| !family.contains(name.as_str()));
    }
    for mut role in roles.extract_if(.., |role| {
        family(&parents, role.name())
            .iter()
            .any(|name| live.contains(*name))
    }) {
        let reference = RoleRef::cluster(role.name());
        // An aggregated role would keep the rules that it states, were its parts left with none.
        let stated = role.value()["rules"].as_array();
        if !plan.roles.is_aggregated(&reference) || stated.is_some_and(|rules| !rules.is_empty()) {
            let rights =
                Split::of(plan, &plan.roles.rights(&reference).unwrap_or_default()).cluster;
            role.edit(|value| value["rules"] = generate::rules(&rights));
        }
        plan.ask(role, Reason::LiveAggregate);
    }
    let generator = Generator(&options.namespace);
    let mut subjects = BTreeMap::<_, BTreeSet<_>>::new();
    for binding in cluster_bindings
        .iter()
        .filter(|binding| live.contains(&binding.role.name))
    {
        subjects
            .entry(&binding.role)
            .or_default()
            .extend(binding.subjects.clone());
    }
    for (role, subjects) in subjects {
        let subjects = Vec::from_iter(subjects);
        let name = generator.name(&format!("Aggregate:{}", role.name));
        plan.report.grows(&role.name, &subjects);
        plan.ask(
            generator.binding(&name, None, role, &subjects),
            Reason::LiveAggregate,
        );
    }
    live
}
