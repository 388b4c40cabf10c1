//! The keyed lists of a pod spec. An absent or null list is empty, and edits keep the order.

use serde_json::{Value, json};

use super::settings::{Error, NAME};

pub(super) fn entries<'a>(
    parent: &'a Value,
    key: &str,
) -> impl Iterator<Item = &'a Value> + use<'a> {
    crate::items(&parent[key])
}

/// The field `key`, set to `empty` if it is absent or null.
pub(super) fn field_mut<'a>(
    parent: &'a mut Value,
    key: &'static str,
    empty: Value,
) -> Result<&'a mut Value, Error> {
    let field = parent
        .as_object_mut()
        .ok_or(Error::Malformed(key))?
        .entry(key)
        .or_insert(Value::Null);
    if field.is_null() {
        *field = empty;
    }
    Ok(field)
}

pub(super) fn list_mut<'a>(
    parent: &'a mut Value,
    key: &'static str,
) -> Result<&'a mut Vec<Value>, Error> {
    field_mut(parent, key, json!([]))?
        .as_array_mut()
        .ok_or(Error::Malformed(key))
}

/// Replaces the entry that agrees with `entry` on `key`, or else appends it.
pub(super) fn upsert(list: &mut Vec<Value>, key: &str, entry: Value) {
    match list.iter_mut().find(|old| old[key] == entry[key]) {
        Some(old) => *old = entry,
        None => list.push(entry),
    }
}

pub(super) fn is_sidecar(container: &Value) -> bool {
    container["name"] == NAME && container["restartPolicy"] == "Always"
}

/// The pod's own containers, init containers included.
pub(super) fn own_containers(pod: &Value) -> impl Iterator<Item = &Value> {
    entries(pod, "initContainers")
        .filter(|container| !is_sidecar(container))
        .chain(entries(pod, "containers"))
}
