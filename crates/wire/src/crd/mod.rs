//! A CustomResourceDefinition that no server encoded, in each shape that a client may ask for.

mod messages;
mod transcode;

use bytes::Bytes;
use corral_api::Encoding;
use serde_json::{Map, Value, json};

use crate::{Malformed, Shape, protobuf::Envelope};

/// The `apiVersion` of a definition.
pub const API_VERSION: &str = "apiextensions.k8s.io/v1";
/// Its kind.
pub const KIND: &str = "CustomResourceDefinition";
const METADATA_KIND: &str = "PartialObjectMetadata";

/// An item of a list of `shape`. `whole` gives the definition without its type, and is called only
/// if more than `metadata` is wanted. `include_object` is the parameter of that name.
pub fn item(
    shape: &Shape,
    include_object: &str,
    metadata: Value,
    whole: impl FnOnce() -> serde_json::Result<Value>,
) -> Result<Bytes, Malformed> {
    let partial = json!({"metadata": metadata});
    let item = match (shape.encoding, shape.kind.as_str()) {
        (Encoding::Protobuf, KIND) => {
            return transcode::message(messages::DEFINITION, &whole()?).map(Into::into);
        }
        (Encoding::Protobuf, _) => {
            return transcode::message(messages::DEFINITION, &partial).map(Into::into);
        }
        (Encoding::Json, KIND) => whole()?,
        (Encoding::Json, METADATA_KIND) => typed(&shape.api_version, METADATA_KIND, partial),
        (Encoding::Json, _) => {
            let object = match include_object {
                "None" => Value::Null,
                "Object" => typed(API_VERSION, KIND, whole()?),
                _ => typed(&shape.api_version, METADATA_KIND, partial),
            };
            json!({"cells": [metadata["name"], metadata["creationTimestamp"]], "object": object})
        }
    };
    Ok(item.to_string().into())
}

/// The answer to a GET of `item`, which is at `version`.
pub fn alone(shape: &Shape, version: &str, item: &[u8]) -> Result<Bytes, Malformed> {
    if shape.is_table() {
        return Ok(shape.table(version, true, item).into());
    }
    if shape.encoding == Encoding::Protobuf {
        let envelope = Envelope {
            api_version: &shape.api_version,
            kind: &shape.kind,
            message: item,
        };
        return Ok(envelope.seal().into());
    }
    let object = typed(
        &shape.api_version,
        &shape.kind,
        serde_json::from_slice(item)?,
    );
    Ok(format!("{object}\n").into())
}

fn typed(api_version: &str, kind: &str, object: Value) -> Value {
    let mut members = Map::new();
    members.insert("kind".into(), kind.into());
    members.insert("apiVersion".into(), api_version.into());
    if let Value::Object(rest) = object {
        members.extend(rest);
    }
    members.into()
}
