//! The lists of a manifest. Kubernetes takes an absent or null list for an empty one.

use serde_json::Value;

/// The entries of `list`. There are none if it is no list.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The same, for a field that may be absent and whose entries are to be changed.
pub fn items_mut(list: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    list.and_then(Value::as_array_mut).into_iter().flatten()
}
