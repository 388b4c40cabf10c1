//! What the rule of a webhook or of a policy can match.

use corral_api::{GroupResource, RBAC, WebhookLimits};
use corral_guard::{admin_objects_condition, own_objects_condition};
use corral_manifest::items;
use corral_rbac::{PolicyRule, Reach, Right, Rights};
use serde_json::{Value, json};

use crate::context::Context;
use crate::rights::{admin_resources, namespaces, resource_of};

/// The resources that a webhook's rule matches, as rights, whose wildcards mean nearly the same.
pub(crate) fn targets(rule: &Value) -> Option<Rights> {
    let mut rule = PolicyRule::from_value(rule.as_object().map(|_| rule)?).ok()?;
    rule.verbs = vec!["*".into()];
    for resource in &mut rule.resources {
        resource.truncate(resource.strip_suffix("/*").map_or(resource.len(), str::len));
    }
    Some(Rights::from_rules(&[rule]))
}

/// Whether a right's resource is cluster-scoped. A `namespaceSelector` applies to Namespaces, and to
/// no other such object.
pub(super) fn is_unselectable(cx: &Context, right: &Right) -> bool {
    cx.catalog.reach(right) == Reach::Cluster && resource_of(right) != namespaces()
}

/// The resources of an admission rule that are cluster-scoped, or may be.
pub(super) fn shared_kinds(cx: &Context, rule: &Value) -> Vec<GroupResource> {
    let is_shared = |right: &&Right| {
        is_unselectable(cx, right)
            || matches!(cx.catalog.reach(right), Reach::Wildcard | Reach::Unknown)
    };
    let targets = targets(rule).filter(|_| rule["scope"] != "Namespaced");
    let targets = targets.map(|all| cx.catalog.expand(&all).union(&all));
    Vec::from_iter(targets.iter().flatten().filter(is_shared).map(resource_of))
}

/// Whether an admission rule can match a Namespace, a quota, RBAC or one of OLM's objects.
pub(super) fn matches_admin_objects(rule: &Value) -> bool {
    let is_admins = |right: &Right| {
        let mut kinds = admin_resources();
        matches!(right.group(), Some("*" | RBAC | corral_guard::OLM_GROUP))
            || kinds.any(|kind| {
                right.group() == Some(&kind.group)
                    && [Some("*"), Some(&kind.resource)].contains(&right.base_resource())
            })
    };
    targets(rule).is_some_and(|all| all.iter().any(is_admins))
}

/// Whether a check that is limited by our match conditions can still refuse anybody's request. Its
/// own conditions share one cost budget with ours, and one that uses it up counts as a failure.
pub(super) fn can_refuse_anyway(cx: &Context, check: &Value, limits: &WebhookLimits) -> bool {
    let mut limiting = Vec::from_iter(limits.conditions.iter().map(|one| json!(one)));
    limiting.push(json!(own_objects_condition(cx.home)));
    let others = [json!(admin_objects_condition()), namespaced_condition()];
    let conditions = || items(&check["matchConditions"]);
    check["failurePolicy"] != "Ignore"
        && !cx.options.no_cluster_objects
        && conditions().any(|one| limiting.contains(one))
        && conditions().any(|one| !limiting.contains(one) && !others.contains(one))
}

/// The condition of a twin. No selector stops a cluster-scoped object, and the original gets those already.
pub(super) fn namespaced_condition() -> Value {
    json!({"name": "kube-corral/namespaced", "expression": "has(request.namespace) && request.namespace != ''"})
}
