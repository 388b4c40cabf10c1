//! Admission limited to the scope. A webhook would otherwise still get every namespace's requests.
//! The selector is added to the input's own, so it only ever narrows.

use corral_rbac::{PolicyRule, Reach, Right, Rights};
use serde_json::{Value, json};

use super::{Error, plan::Plan, split};
use crate::{Object, report::Caution, yaml};

pub(super) fn limit(plan: &mut Plan, object: &mut Object) -> Result<(), Error> {
    if object.group() != "admissionregistration.k8s.io" {
        return Ok(());
    }
    let (name, is_policy_binding) = (object.to_string(), object.kind().ends_with("PolicyBinding"));
    let limited = object.edit(|value| {
        if is_policy_binding {
            return select(
                child(child(value, "spec")?, "matchResources")?,
                &plan.options.scope(),
            );
        }
        let mut webhooks = value
            .get_mut("webhooks")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        webhooks.try_for_each(|webhook| limit_webhook(plan, &name, webhook))
    });
    limited.ok_or_else(|| {
        yaml::Error::within(
            object,
            "",
            "a webhook or its namespaceSelector is malformed",
        )
        .into()
    })
}

fn limit_webhook(plan: &mut Plan, name: &str, webhook: &mut Value) -> Option<()> {
    let mut confined = !plan.options.is_partial() || plan.options.strict;
    let mut foreign = Rights::default();
    for rule in webhook
        .get_mut("rules")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        let targets = targets(rule)?;
        let expanded = plan.catalog.expand(&targets);
        confined |= expanded
            .iter()
            .any(|right| plan.options.confines(&split::resource_of(right)));
        // A namespaceSelector applies to Namespaces, and to no other cluster-scoped object.
        let unselectable = |right: &Right| {
            let resource = split::resource_of(right);
            plan.catalog.reach(right) == Reach::Cluster
                && resource != split::namespaces()
                && !plan.defines(&resource)
        };
        if rule["scope"] == "Namespaced" || !expanded.iter().any(unselectable) {
            continue;
        }
        if plan.options.strict {
            rule["scope"] = "Namespaced".into();
            plan.report.caution(Caution::WebhookNamespacedOnly, name);
        } else {
            foreign.extend(targets.filter(|right| {
                plan.catalog.reach(right) == Reach::Wildcard || unselectable(right)
            }));
        }
    }
    let seen = foreign
        .iter()
        .map(|right| split::resource_of(right).to_string());
    if !plan.options.no_cluster_objects {
        plan.report.unlimited_webhook(
            name,
            seen.chain((!confined).then(|| "requests of every namespace".into())),
        );
    }
    if confined {
        select(webhook, &plan.options.scope())
    } else {
        Some(())
    }
}

/// The resources that a webhook's rule matches, as rights, whose wildcards mean nearly the same.
fn targets(rule: &Value) -> Option<Rights> {
    let mut rule = PolicyRule::from_value(rule.as_object().map(|_| rule)?).ok()?;
    rule.verbs = vec!["*".into()];
    for resource in &mut rule.resources {
        resource.truncate(resource.strip_suffix("/*").map_or(resource.len(), str::len));
    }
    Some(Rights::from_rules(&[rule]))
}

fn select(parent: &mut Value, scope: &[String]) -> Option<()> {
    let wanted = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": scope});
    let expressions = child(child(parent, "namespaceSelector")?, "matchExpressions")?;
    match expressions {
        Value::Null => *expressions = json!([wanted]),
        Value::Array(all) if all.contains(&wanted) => {}
        Value::Array(all) => all.push(wanted),
        _ => return None,
    }
    Some(())
}

/// The field `key`, made if absent, unless `parent` is no mapping.
fn child<'a>(parent: &'a mut Value, key: &str) -> Option<&'a mut Value> {
    (parent.is_object() || parent.is_null()).then(|| &mut parent[key])
}
