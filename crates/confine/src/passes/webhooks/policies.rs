//! Limits the input's admission policies and their bindings.

use std::collections::BTreeSet;

use corral_api::{GroupResource, WebhookLimits};
use corral_guard::{admin_objects_condition, own_objects_condition};
use corral_manifest::{Object, items};
use serde_json::json;

use super::edit::{add, child, select_both};
use super::rules::{can_refuse_anyway, matches_admin_objects, shared_kinds};
use crate::context::{ADMISSION, Context};
use crate::report::{Caution, Effect, Escape};
use crate::{Error, generate::INSTALL_LABEL, outcome::Outcome};

/// A binding has no match conditions, so those go on the policy that it binds.
pub(super) fn limit_policy(
    cx: &Context,
    objects: &mut [Object],
    binding: usize,
    limits: &WebhookLimits,
    out: &mut Outcome,
) -> Result<(), Error> {
    let binding = objects[binding].clone();
    let kind = binding.kind().trim_end_matches("Binding");
    let is_bound = |policy: &&mut Object| {
        policy.is(ADMISSION, kind) && policy.name() == binding.text_at("/spec/policyName")
    };
    // A hook may share the name, and then either of the two may be the one in force.
    let policies = Vec::from_iter(objects.iter_mut().filter(is_bound));
    if !policies.is_empty() {
        let mut each = policies.into_iter();
        return each.try_for_each(|policy| add_policy_conditions(cx, policy, limits, out));
    }
    let by_label_alone = cx.selection.iter().all(|selection| {
        selection.names() == ["*"] && selection.skip.is_empty() && selection.selector.is_some()
    });
    if kind.starts_with("Mutating") && cx.options.strict {
        return Err(Error::Options(format!(
            "--strict cannot limit {binding}, because its policy is not in the input; add the policy"
        )));
    }
    if !by_label_alone {
        if cx.options.strict {
            return Err(Error::Options(format!(
                "--strict cannot keep {binding} to a glob or a skip list, because its policy is not in the input; add the policy, or choose the namespaces by --namespace-selector alone, or by name"
            )));
        }
        out.escape(Escape::UnlimitedPolicy, &binding, "");
    }
    // The policy is unknown, so only the binding's own rules can show that it skips shared kinds.
    let rules = Vec::from_iter(items(
        &binding.value()["spec"]["matchResources"]["resourceRules"],
    ));
    let may_match = rules.is_empty() || rules.iter().any(|rule| !shared_kinds(cx, rule).is_empty());
    if binding.kind().starts_with("Mutating") && !cx.options.no_cluster_objects {
        out.escape(Escape::AdminRequests, binding, "");
    } else if may_match && !cx.options.no_cluster_objects {
        out.effect(Effect::SharedAdmission, binding);
    }
    Ok(())
}

fn add_policy_conditions(
    cx: &Context,
    policy: &mut Object,
    limits: &WebhookLimits,
    out: &mut Outcome,
) -> Result<(), Error> {
    let name = policy.to_string();
    let rules = policy.value()["spec"]["matchConstraints"]["resourceRules"].clone();
    let shared = BTreeSet::from_iter(items(&rules).flat_map(|rule| shared_kinds(cx, rule)));
    let mut conditions = limits.conditions.clone();
    if name.starts_with("Mutating") && items(&rules).any(matches_admin_objects) {
        conditions.push(admin_objects_condition());
        out.warn(Caution::NoAdminObjects, &name);
    }
    if !cx.options.strict && shared.iter().any(|kind| cx.options.keeps(kind)) {
        record_shared(cx, &name, &shared, out);
        out.effect(Effect::SharedAdmission, name);
    } else if !shared.is_empty() {
        conditions.push(own_objects_condition(cx.home));
        out.warn(Caution::OwnObjectsOnly, name);
    }
    let added = policy.edit(|value| {
        let mut each = conditions.iter().map(|one| json!(one));
        each.try_for_each(|one| add(child(child(value, "spec")?, "matchConditions")?, &one))
    });
    if can_refuse_anyway(cx, &policy.value()["spec"], limits) {
        out.effect(Effect::SharedAdmission, &*policy);
    }
    added.ok_or_else(|| Error::at(policy, "/spec", "its matchConditions are malformed"))
}

/// A check that can change a cluster-scoped object of somebody else's kind can gain rights by it.
fn record_shared(cx: &Context, name: &str, shared: &BTreeSet<GroupResource>, out: &mut Outcome) {
    for kind in shared
        .iter()
        .filter(|kind| name.starts_with("Mutating") && !cx.defines(kind))
    {
        out.escape(Escape::ClusterScopedRequests, name, kind);
    }
}

/// Returns the twin if there is one, or `None` if the binding is malformed.
pub(super) fn limit_binding(
    cx: &Context,
    binding: &mut Object,
    limits: &WebhookLimits,
) -> Option<Option<Object>> {
    let mut twin = binding.value().clone();
    let matched = binding
        .edit(|value| select_both(child(child(value, "spec")?, "matchResources")?, limits))?;
    Some(matched.map(|matched| {
        let name = format!("{}.{}", binding.name(), cx.home);
        twin["spec"]["matchResources"] = matched;
        twin["metadata"] = json!({"name": name, "labels": {INSTALL_LABEL: cx.home}});
        twin.into()
    }))
}
