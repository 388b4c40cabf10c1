//! Limits admission to the scope. A webhook would otherwise still get every namespace's requests.
//! Selectors and conditions are added to the input's own, so they only ever narrow.
//!
//! Under a label selector, each webhook and policy binding gets a twin for the namespaces that are in
//! the scope by name. [`admission::limits`] says why.

use std::collections::BTreeSet;

use corral_api::{GroupResource, LabelRequirement, RBAC, WebhookLimits};
use corral_guard::{admin_objects_condition, own_objects_condition};
use corral_manifest::{Object, items, items_mut};
use corral_rbac::{PolicyRule, Reach, Right, Rights};
use serde_json::{Value, json};

use crate::context::{ADMISSION, Context};
use crate::report::{Caution, Effect, Escape, Finding};
use crate::rights::{admin_resources, namespaces, resource_of};
use crate::{Error, admission, generate::INSTALL_LABEL, outcome::Outcome};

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
        let limits = &admission::limits(cx)?;
        let limited = if is_binding {
            limit_policy(cx, &mut objects, index, limits, &mut out)?;
            limit_binding(cx, &mut objects[index], limits).map(|twin| objects.extend(twin))
        } else {
            objects[index].edit(|value| {
                let mut twins = Vec::new();
                for webhook in items_mut(value.get_mut("webhooks")) {
                    twins.extend(limit_webhook(cx, &name, webhook, limits, &mut out)?);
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

/// A binding has no match conditions, so those go on the policy that it binds.
fn limit_policy(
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
    if let Some(policy) = objects.iter_mut().rfind(is_bound) {
        let rules = policy.value()["spec"]["matchConstraints"]["resourceRules"].clone();
        let shared = BTreeSet::from_iter(items(&rules).flat_map(|rule| shared_kinds(cx, rule)));
        let mut conditions = limits.conditions.clone();
        if kind.starts_with("Mutating") && items(&rules).any(matches_admin_objects) {
            conditions.push(admin_objects_condition());
            out.warn(Caution::NoAdminObjects, &*policy);
        }
        if !cx.options.strict && shared.iter().any(|kind| cx.options.keeps(kind)) {
            record_shared(cx, &binding.to_string(), &shared, out);
            out.effect(Effect::SharedAdmission, &binding);
        } else if !shared.is_empty() {
            conditions.push(own_objects_condition(cx.home));
            out.warn(Caution::OwnObjectsOnly, &*policy);
        }
        let added = policy.edit(|value| {
            let mut each = conditions.iter();
            each.try_for_each(|one| {
                add(
                    child(child(value, "spec")?, "matchConditions")?,
                    &json!(one),
                )
            })
        });
        return added
            .ok_or_else(|| Error::at(policy, "/spec", "its matchConditions are malformed"));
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

/// Returns the twin if there is one, or `None` if the binding is malformed.
fn limit_binding(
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

/// Narrows `parent` to the first of the selectors. If there is a second, it returns the twin.
fn select_both(parent: &mut Value, limits: &WebhookLimits) -> Option<Option<Value>> {
    let [by_label, by_name] = &limits.selectors[..] else {
        return select(parent, &limits.selectors.concat()).map(|()| None);
    };
    // An earlier run's output has its twin already.
    let stated = &parent["namespaceSelector"]["matchExpressions"];
    let ends_as = |all: &[LabelRequirement]| items(stated).any(|one| *one == json!(all.last()));
    if ends_as(by_name) {
        return Some(None);
    }
    let (is_new, mut twin) = (!ends_as(by_label), parent.clone());
    select(&mut twin, by_name)?;
    select(parent, by_label)?;
    Some(is_new.then_some(twin))
}

/// Whether a right's resource is cluster-scoped. A `namespaceSelector` applies to Namespaces, and to
/// no other such object.
fn is_unselectable(cx: &Context, right: &Right) -> bool {
    cx.catalog.reach(right) == Reach::Cluster && resource_of(right) != namespaces()
}

/// The resources of an admission rule that are cluster-scoped, or may be.
fn shared_kinds(cx: &Context, rule: &Value) -> Vec<GroupResource> {
    let is_shared = |right: &&Right| {
        is_unselectable(cx, right)
            || matches!(cx.catalog.reach(right), Reach::Wildcard | Reach::Unknown)
    };
    let targets = targets(rule).filter(|_| rule["scope"] != "Namespaced");
    let targets = targets.map(|all| cx.catalog.expand(&all).union(&all));
    Vec::from_iter(targets.iter().flatten().filter(is_shared).map(resource_of))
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

/// Whether an admission rule can match a Namespace, a quota, RBAC or one of OLM's objects.
fn matches_admin_objects(rule: &Value) -> bool {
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

/// Keeps the admin's objects in the scope from a mutating webhook, or else records that it gets them.
fn limit_admin_objects(
    cx: &Context,
    name: &str,
    webhook: &mut Value,
    out: &mut Outcome,
) -> Option<()> {
    let matches =
        name.starts_with("Mutating") && items(&webhook["rules"]).any(matches_admin_objects);
    if !matches || cx.options.no_cluster_objects {
        return Some(());
    }
    if has_conditions(cx) {
        add(
            child(webhook, "matchConditions")?,
            &json!(admin_objects_condition()),
        )?;
        out.warn(Caution::NoAdminObjects, name);
    } else if cx.options.strict {
        (webhook["rules"].as_array_mut()?).retain(|rule| !matches_admin_objects(rule));
        out.note(Finding::Withheld(
            Escape::AdminRequests,
            format!("some rules of {name}"),
        ));
    } else {
        out.escape(Escape::AdminRequests, name, "");
    }
    Some(())
}

/// Whether webhooks can have match conditions. OLM makes a bundle's webhooks, and gives them none.
fn has_conditions(cx: &Context) -> bool {
    cx.has_policies() && !cx.is_bundle
}

/// Keeps others' cluster-scoped objects from a webhook, or else records that it gets them.
fn limit_shared_kinds(
    cx: &Context,
    name: &str,
    webhook: &mut Value,
    out: &mut Outcome,
) -> Option<()> {
    let shared = Vec::from_iter(items(&webhook["rules"]).flat_map(|rule| shared_kinds(cx, rule)));
    if shared.is_empty() || cx.options.no_cluster_objects {
        return Some(());
    } else if has_conditions(cx) && !shared.iter().any(|kind| cx.options.keeps(kind)) {
        if shared
            .iter()
            .any(|kind| is_unselectable(cx, &Right::new("*", &kind.group, &kind.resource)))
        {
            out.warn(Caution::OwnObjectsOnly, name);
        }
        return add(
            child(webhook, "matchConditions")?,
            &json!(own_objects_condition(cx.home)),
        );
    }
    let is_foreign = |right: &Right| is_unselectable(cx, right) && !cx.defines(&resource_of(right));
    for rule in items_mut(webhook.get_mut("rules")).filter(|rule| rule["scope"] != "Namespaced") {
        let targets = targets(rule)?;
        let known = cx.catalog.expand(&targets);
        if !known.iter().any(is_foreign) {
            if known.iter().any(|right| is_unselectable(cx, right)) {
                out.effect(Effect::SharedAdmission, name);
            }
        } else if cx.options.strict {
            rule["scope"] = "Namespaced".into();
            out.warn(Caution::WebhookNamespacedOnly, name);
        } else {
            let seen = |one: &&_| cx.catalog.reach(one) == Reach::Wildcard || is_foreign(one);
            for right in targets.iter().filter(seen) {
                out.escape(Escape::ClusterScopedRequests, name, resource_of(right));
            }
        }
    }
    Some(())
}

/// Returns the twin if there is one, or `None` if the webhook is malformed.
fn limit_webhook(
    cx: &Context,
    name: &str,
    webhook: &mut Value,
    limits: &WebhookLimits,
    out: &mut Outcome,
) -> Option<Option<Value>> {
    let mut is_confined = !cx.options.is_partial() || cx.options.strict;
    for rule in items(&webhook["rules"]) {
        let known = cx.catalog.expand(&targets(rule)?);
        is_confined |= (known.iter()).any(|right| cx.options.confines(&resource_of(right)));
    }
    if !is_confined {
        if !cx.options.no_cluster_objects {
            out.escape(Escape::UnlimitedWebhook, name, "");
        }
        return Some(None);
    }
    limit_admin_objects(cx, name, webhook, out)?;
    limit_shared_kinds(cx, name, webhook, out)?;
    for condition in &limits.conditions {
        add(child(webhook, "matchConditions")?, &json!(condition))?;
    }
    let Some(mut twin) = select_both(webhook, limits)? else {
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
pub(super) fn targets(rule: &Value) -> Option<Rights> {
    let mut rule = PolicyRule::from_value(rule.as_object().map(|_| rule)?).ok()?;
    rule.verbs = vec!["*".into()];
    for resource in &mut rule.resources {
        resource.truncate(resource.strip_suffix("/*").map_or(resource.len(), str::len));
    }
    Some(Rights::from_rules(&[rule]))
}

fn select(parent: &mut Value, wanted: &[LabelRequirement]) -> Option<()> {
    wanted.iter().try_for_each(|expression| {
        let selector = child(parent, "namespaceSelector")?;
        add(child(selector, "matchExpressions")?, &json!(expression))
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
