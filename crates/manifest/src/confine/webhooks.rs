//! Admission limited to the scope. A webhook would otherwise still get every namespace's requests.
//! Selectors and conditions are added to the input's own, so they only ever narrow.

use corral_rbac::{PolicyRule, Reach, Right, Rights};
use serde_json::{Value, json};

use super::{Error, plan::Plan, selection::NAME_LABEL, split};
use crate::{Object, report::Caution, yaml};

pub(super) fn limit(plan: &mut Plan, object: &mut Object) -> Result<(), Error> {
    if object.group() != "admissionregistration.k8s.io" {
        return Ok(());
    }
    let (name, is_policy_binding) = (object.to_string(), object.kind().ends_with("PolicyBinding"));
    if !is_policy_binding && object.value()["webhooks"].is_null() {
        return Ok(());
    }
    let expressions = match &plan.options.selection {
        Some(selection) => selection.expressions()?,
        None => vec![json!({"key": NAME_LABEL, "operator": "In", "values": plan.options.scope()})],
    };
    if let Some(selection) = &plan.options.selection {
        if selection.selector.is_some() {
            plan.report
                .caution(Caution::HomeNeedsLabels, &plan.options.namespace);
        }
        let by_label_alone =
            selection.names() == ["*"] && selection.skip.is_empty() && !expressions.is_empty();
        if is_policy_binding && !by_label_alone {
            if plan.options.strict {
                return Err(Error::Options(format!(
                    "--strict cannot keep {name} to a glob or a skip list; choose the namespaces by --namespace-selector alone, or by name"
                )));
            }
            let sees = "requests of namespaces that only a glob or the skip list leaves out";
            plan.report
                .unlimited_webhook(&name, [sees.into()].into_iter());
        }
    }
    let limited = object.edit(|value| {
        if is_policy_binding {
            return select(
                child(child(value, "spec")?, "matchResources")?,
                &expressions,
            );
        }
        let mut webhooks = value
            .get_mut("webhooks")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        webhooks.try_for_each(|webhook| limit_webhook(plan, &name, webhook, &expressions))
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

fn limit_webhook(
    plan: &mut Plan,
    name: &str,
    webhook: &mut Value,
    expressions: &[Value],
) -> Option<()> {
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
    if !confined {
        return Some(());
    }
    if let Some(selection) = &plan.options.selection {
        add(
            child(webhook, "matchConditions")?,
            &selection.condition(&plan.options.scope()),
        )?;
    }
    select(webhook, expressions)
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

fn select(parent: &mut Value, expressions: &[Value]) -> Option<()> {
    expressions.iter().try_for_each(|wanted| {
        add(
            child(child(parent, "namespaceSelector")?, "matchExpressions")?,
            wanted,
        )
    })
}

fn add(list: &mut Value, wanted: &Value) -> Option<()> {
    match list {
        Value::Null => *list = json!([wanted]),
        Value::Array(all) if all.contains(wanted) => {}
        Value::Array(all) => all.push(wanted.clone()),
        _ => return None,
    }
    Some(())
}

/// The field `key`, made if absent, unless `parent` is no mapping.
fn child<'a>(parent: &'a mut Value, key: &str) -> Option<&'a mut Value> {
    (parent.is_object() || parent.is_null()).then(|| &mut parent[key])
}
