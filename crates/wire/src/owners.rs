//! The owner references that a write's body sets. Nothing else of the body is kept.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Malformed;
use crate::protobuf::{Envelope, field, fields, number, text};

const POINTER: &str = "/metadata/ownerReferences";

/// One entry of `metadata.ownerReferences`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "the fields are those of the API")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub block_owner_deletion: Option<bool>,
}

#[derive(Deserialize)]
struct Object {
    metadata: Option<Metadata>,
}

#[derive(Deserialize)]
struct Metadata {
    /// Absent is `None`, and null, with which a patch removes them all, is an empty list.
    #[serde(default, rename = "ownerReferences", deserialize_with = "present")]
    owners: Option<Vec<Owner>>,
}

fn present<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Vec<Owner>>, D::Error> {
    Ok(Some(Option::deserialize(input)?.unwrap_or_default()))
}

#[derive(Deserialize)]
struct Operation {
    op: String,
    path: String,
    #[serde(default)]
    value: Value,
}

/// The owners in an object or a patch of any kind, in JSON or protobuf. `None` if it does not
/// touch the field.
pub fn set_by(body: &[u8]) -> Result<Option<Vec<Owner>>, Malformed> {
    match body.trim_ascii_start().first() {
        Some(b'{') => Ok(serde_json::from_slice::<Object>(body)?
            .metadata
            .and_then(|metadata| metadata.owners)),
        Some(b'[') => Ok(in_json_patch(&serde_json::from_slice::<Vec<_>>(body)?)),
        _ => in_protobuf(body),
    }
}

fn in_json_patch(operations: &[Operation]) -> Option<Vec<Owner>> {
    let mut owners = None::<Vec<Owner>>;
    for Operation { path, value, .. } in operations.iter().filter(|step| step.op != "test") {
        let value = match path.as_str() {
            "/metadata" => value.get("ownerReferences"),
            path => path.starts_with(POINTER).then_some(value),
        };
        let Some(value) = value else { continue };
        let entries = (value.as_array()).map_or(std::slice::from_ref(value), Vec::as_slice);
        let entries = entries.iter().flat_map(Owner::deserialize);
        owners.get_or_insert_default().extend(entries);
    }
    owners
}

fn in_protobuf(body: &[u8]) -> Result<Option<Vec<Owner>>, Malformed> {
    let mut owners = None::<Vec<Owner>>;
    for entry in fields(field(Envelope::open(body)?.message, 1)?) {
        let entry = entry?;
        if entry.number == 13 {
            owners.get_or_insert_default().push(Owner {
                api_version: text(entry.value, 5)?.into(),
                kind: text(entry.value, 1)?.into(),
                name: text(entry.value, 3)?.into(),
                block_owner_deletion: Some(number(entry.value, 7)? != 0),
            });
        }
    }
    Ok(owners)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn owners_are_found_in_objects_and_every_kind_of_patch() {
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "1"});
        let count = |body: Value| Some(set_by(body.to_string().as_bytes()).unwrap()?.len());
        let step = |op, path, value| json!([{"op": op, "path": path, "value": value}]);
        let metadata = json!({"ownerReferences": [owner]});
        for (body, expected) in [
            (json!({"metadata": metadata}), Some(1)),
            (json!({"metadata": {"ownerReferences": null}}), Some(0)),
            (json!({"spec": {"metadata": metadata}}), None),
            (step("add", "/metadata", &metadata), Some(1)),
            (step("add", "/metadata/ownerReferences/-", &owner), Some(1)),
            (step("test", "/metadata/ownerReferences/0", &owner), None),
            (step("remove", POINTER, &Value::Null), Some(0)),
        ] {
            assert_eq!(count(body.clone()), expected, "{body}");
        }
        assert!(set_by(b"metadata: {}").is_err());
    }
}
