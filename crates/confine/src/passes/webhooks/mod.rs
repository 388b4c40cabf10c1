//! Limits admission to the scope. A webhook would otherwise still get every namespace's requests.
//! Selectors and conditions are added to the input's own, so they only ever narrow.
//!
//! Under a label selector, each webhook and policy binding gets a twin for the namespaces that are in
//! the scope by name. [`admission::limits`] says why.

mod edit;
mod policies;
mod rules;

use corral_api::WebhookLimits;
use corral_guard::{admin_objects_condition, own_objects_condition};
use corral_manifest::{Object, items, items_mut};
use corral_rbac::{Reach, Right};
use serde_json::{Value, json};

use self::edit::{add, child, select_both};
use self::policies::{limit_binding, limit_policy};
pub(super) use self::rules::targets;
use self::rules::{
    can_refuse_anyway, is_unselectable, matches_admin_objects, namespaced_condition, shared_kinds,
};
use crate::context::{ADMISSION, Context};
use crate::report::{Caution, Effect, Escape, Finding};
use crate::{Error, admission, outcome::Outcome, rights::resource_of};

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
    // The `bootstrap` pass writes this one again, and only then is it known to be ours.
    let conditions = webhook
        .get_mut("matchConditions")
        .and_then(Value::as_array_mut);
    conditions
        .into_iter()
        .for_each(|all| all.retain(|one| one["name"] != super::bootstrap::CONDITION));
    limit_admin_objects(cx, name, webhook, out)?;
    limit_shared_kinds(cx, name, webhook, out)?;
    for condition in &limits.conditions {
        add(child(webhook, "matchConditions")?, &json!(condition))?;
    }
    if can_refuse_anyway(cx, webhook, limits) {
        out.effect(Effect::SharedAdmission, name);
    }
    let Some(mut twin) = select_both(webhook, limits)? else {
        return Some(None);
    };
    twin["name"] = format!("own-namespace.{}", webhook["name"].as_str()?).into();
    add(&mut twin["matchConditions"], &namespaced_condition())?;
    out.warn(Caution::TwinWebhook, name);
    Some(Some(twin))
}
