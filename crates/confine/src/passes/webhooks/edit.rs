//! Adds to an admission check's selector and lists. Each function gives `None` for a malformed check.

use corral_api::{LabelRequirement, WebhookLimits};
use corral_manifest::items;
use serde_json::{Value, json};

/// Narrows `parent` to the first of the selectors. If there is a second, it returns the twin.
pub(super) fn select_both(parent: &mut Value, limits: &WebhookLimits) -> Option<Option<Value>> {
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

fn select(parent: &mut Value, wanted: &[LabelRequirement]) -> Option<()> {
    wanted.iter().try_for_each(|expression| {
        let selector = child(parent, "namespaceSelector")?;
        add(child(selector, "matchExpressions")?, &json!(expression))
    })
}

pub(super) fn add(list: &mut Value, wanted: &Value) -> Option<()> {
    match list {
        Value::Null => *list = json!([wanted]),
        Value::Array(all) if all.contains(wanted) => {}
        Value::Array(all) => all.push(wanted.clone()),
        _ => return None,
    }
    Some(())
}

/// The field `key`, made if absent, unless `parent` is no mapping.
pub(super) fn child<'a>(parent: &'a mut Value, key: &str) -> Option<&'a mut Value> {
    (parent.is_object() || parent.is_null()).then(|| &mut parent[key])
}
