//! Limits admission to the scope. A webhook would otherwise still get every namespace's requests.
//! Selectors and conditions are added to the input's own, so they only ever narrow.
//!
//! A `namespaceSelector` has no "or", and a match condition cannot read a Namespace's labels. So
//! under a selector, each webhook and policy binding gets a twin for the namespaces that are in the
//! scope by name.

use corral_manifest::{Object, items_mut};
use corral_rbac::{PolicyRule, Reach, Right, Rights};
use serde_json::{Value, json};

use crate::context::{ADMISSION, Context};
use crate::report::{Caution, Escape};
use crate::rights::{namespaces, resource_of};
use crate::{Error, generate::INSTALL_LABEL, options::NAME_LABEL, outcome::Outcome};

/// Returns `objects` with each webhook and policy binding limited, followed by the new bindings.
pub(crate) fn limit(
    cx: &Context,
    mut objects: Vec<Object>,
) -> Result<(Vec<Object>, Outcome), Error> {
    let mut out = Outcome::default();
    for index in (0..objects.len()).filter(|_| !cx.options.cluster_wide) {
        let object = &objects[index];
        let (name, is_binding) = (object.to_string(), object.kind().ends_with("PolicyBinding"));
        if object.group() != ADMISSION || !is_binding && object.value()["webhooks"].is_null() {
            continue;
        }
        let wanted = &match &cx.selection {
            Some(selection) => selection.expressions()?,
            None => vec![named(cx, "In")],
        };
        let limited = if is_binding {
            limit_policy(cx, &mut objects, index, &mut out)?;
            limit_binding(cx, &mut objects[index], wanted).map(|twin| objects.extend(twin))
        } else {
            objects[index].edit(|value| {
                let mut twins = Vec::new();
                for webhook in items_mut(value.get_mut("webhooks")) {
                    twins.extend(limit_webhook(cx, &name, webhook, wanted, &mut out)?);
                }
                // They go last, since some programs find their webhook by its index.
                (twins.iter()).try_for_each(|twin| add(&mut value["webhooks"], twin))
            })
        };
        let cause = "a webhook or its namespaceSelector is malformed";
        limited.ok_or_else(|| Error::at(&objects[index], "", cause))?;
    }
    Ok((objects, out))
}

fn named(cx: &Context, operator: &str) -> Value {
    json!({"key": NAME_LABEL, "operator": operator, "values": cx.scope})
}

/// A binding has no match conditions, so globs and skip lists go on the policy that it binds.
fn limit_policy(
    cx: &Context,
    objects: &mut [Object],
    binding: usize,
    out: &mut Outcome,
) -> Result<(), Error> {
    let Some(selection) = &cx.selection else {
        return Ok(());
    };
    let binding = objects[binding].clone();
    let kind = binding.kind().trim_end_matches("Binding");
    let is_bound = |policy: &&mut Object| {
        policy.is(ADMISSION, kind) && policy.name() == binding.text_at("/spec/policyName")
    };
    let by_label_alone =
        selection.names() == ["*"] && selection.skip.is_empty() && selection.selector.is_some();
    if let Some(policy) = objects.iter_mut().rfind(is_bound) {
        let condition = selection.condition(&cx.scope);
        let added =
            policy.edit(|value| add(child(child(value, "spec")?, "matchConditions")?, &condition));
        added.ok_or_else(|| Error::at(policy, "/spec", "its matchConditions are malformed"))?;
    } else if !by_label_alone {
        if cx.options.strict {
            return Err(Error::Options(format!(
                "--strict cannot keep {binding} to a glob or a skip list, because its policy is not in the input; add the policy, or choose the namespaces by --namespace-selector alone, or by name"
            )));
        }
        out.escape(Escape::UnlimitedPolicy, binding, "");
    }
    Ok(())
}

/// Returns the twin if there is one, or `None` if the binding is malformed.
fn limit_binding(cx: &Context, binding: &mut Object, wanted: &[Value]) -> Option<Option<Object>> {
    let mut twin = binding.value().clone();
    let matched = binding
        .edit(|value| select_both(cx, child(child(value, "spec")?, "matchResources")?, wanted))?;
    Some(matched.map(|matched| {
        let name = format!("{}.{}", binding.name(), cx.home);
        twin["spec"]["matchResources"] = matched;
        twin["metadata"] = json!({"name": name, "labels": {INSTALL_LABEL: cx.home}});
        twin.into()
    }))
}

/// Narrows `parent` to the `wanted` expressions. Under a selector, it returns the twin.
fn select_both(cx: &Context, parent: &mut Value, wanted: &[Value]) -> Option<Option<Value>> {
    let (inside, outside) = (named(cx, "In"), named(cx, "NotIn"));
    if !cx.selection.iter().any(|one| one.selector.is_some()) {
        return select(parent, wanted).map(|()| None);
    }
    // An earlier run's output has its twin already.
    let stated = parent["namespaceSelector"]["matchExpressions"].as_array();
    if stated.is_some_and(|all| all.contains(&inside)) {
        return Some(None);
    }
    let is_new = !stated.is_some_and(|all| all.contains(&outside));
    let mut twin = parent.clone();
    select(&mut twin, &[inside])?;
    select(parent, &[wanted, &[outside]].concat())?;
    Some(is_new.then_some(twin))
}

/// Returns the twin if there is one, or `None` if the webhook is malformed.
fn limit_webhook(
    cx: &Context,
    name: &str,
    webhook: &mut Value,
    wanted: &[Value],
    out: &mut Outcome,
) -> Option<Option<Value>> {
    // A namespaceSelector applies to Namespaces, and to no other cluster-scoped object.
    let is_unselectable = |right: &Right| {
        let resource = resource_of(right);
        cx.catalog.reach(right) == Reach::Cluster
            && resource != namespaces()
            && !cx.defines(&resource)
    };
    let is_installed = !cx.options.no_cluster_objects;
    let mut is_confined = !cx.options.is_partial() || cx.options.strict;
    for rule in items_mut(webhook.get_mut("rules")) {
        let targets = targets(rule)?;
        let known = cx.catalog.expand(&targets);
        is_confined |= (known.iter()).any(|right| cx.options.confines(&resource_of(right)));
        if rule["scope"] == "Namespaced" || !known.iter().any(is_unselectable) {
            continue;
        }
        if cx.options.strict {
            rule["scope"] = "Namespaced".into();
            out.warn(Caution::WebhookNamespacedOnly, name);
        } else if is_installed {
            let seen = |one: &&_| cx.catalog.reach(one) == Reach::Wildcard || is_unselectable(one);
            for right in targets.iter().filter(seen) {
                out.escape(Escape::ClusterScopedRequests, name, resource_of(right));
            }
        }
    }
    if !is_confined {
        if is_installed {
            out.escape(Escape::UnlimitedWebhook, name, "");
        }
        return Some(None);
    }
    if let Some(selection) = &cx.selection {
        let condition = selection.condition(&cx.scope);
        add(child(webhook, "matchConditions")?, &condition)?;
    }
    let Some(mut twin) = select_both(cx, webhook, wanted)? else {
        return Some(None);
    };
    twin["name"] = format!("own-namespace.{}", webhook["name"].as_str()?).into();
    // No selector stops a cluster-scoped object, and the original webhook gets those already.
    let namespaced = json!({"name": "kube-corral/namespaced", "expression": "has(request.namespace) && request.namespace != ''"});
    add(&mut twin["matchConditions"], &namespaced)?;
    out.warn(Caution::TwinWebhook, name);
    Some(Some(twin))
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

fn select(parent: &mut Value, wanted: &[Value]) -> Option<()> {
    wanted.iter().try_for_each(|expression| {
        let selector = child(parent, "namespaceSelector")?;
        add(child(selector, "matchExpressions")?, expression)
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
