//! A small object type, written as the API server writes its own.

use std::collections::BTreeMap;

use bytes::Bytes;
use corral_api::Encoding;
use proptest::prelude::*;
use prost::Message;
use serde_json::{Value, json};

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Thing {
    #[prost(message, required, tag = 1)]
    pub(crate) metadata: Metadata,
    #[prost(string, tag = 2)]
    pub(crate) payload: String,
    #[prost(fixed64, tag = 300)]
    wide: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Metadata {
    #[prost(string, tag = 1)]
    pub(crate) name: String,
    #[prost(string, tag = 3)]
    pub(crate) namespace: String,
    #[prost(string, tag = 6)]
    pub(crate) version: String,
    #[prost(btree_map = "string, string", tag = 12)]
    pub(crate) annotations: BTreeMap<String, String>,
}

#[derive(Message)]
struct ListMeta {
    #[prost(string, required, tag = 1)]
    self_link: String,
    #[prost(string, required, tag = 2)]
    version: String,
    #[prost(string, required, tag = 3)]
    token: String,
    #[prost(int64, optional, tag = 4)]
    remaining: Option<i64>,
}

#[derive(Message)]
struct List {
    #[prost(message, required, tag = 1)]
    metadata: ListMeta,
    #[prost(message, repeated, tag = 2)]
    items: Vec<Thing>,
}

#[derive(Message)]
struct TypeMeta {
    #[prost(string, tag = 1)]
    api_version: String,
    #[prost(string, tag = 2)]
    kind: String,
}

#[derive(Message)]
struct Unknown {
    #[prost(message, required, tag = 1)]
    type_meta: TypeMeta,
    #[prost(bytes = "vec", required, tag = 2)]
    raw: Vec<u8>,
    #[prost(string, required, tag = 3)]
    content_encoding: String,
    #[prost(string, required, tag = 4)]
    content_type: String,
}

#[derive(Message)]
struct Raw {
    #[prost(bytes = "vec", tag = 1)]
    raw: Vec<u8>,
}

#[derive(Message)]
struct WatchEvent {
    #[prost(string, tag = 1)]
    kind: String,
    #[prost(message, required, tag = 2)]
    object: Raw,
}

/// The ways in which the server lays out a list.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Style {
    BuiltIn,
    Indented,
    Custom,
    Protobuf,
}

impl Style {
    pub(crate) fn any() -> impl Strategy<Value = Self> {
        prop::sample::select(vec![
            Self::BuiltIn,
            Self::Indented,
            Self::Custom,
            Self::Protobuf,
        ])
    }

    pub(crate) fn encoding(self) -> Encoding {
        if matches!(self, Self::Protobuf) {
            Encoding::Protobuf
        } else {
            Encoding::Json
        }
    }

    pub(crate) fn list(
        self,
        things: &[Thing],
        version: &str,
        token: &str,
        remaining: Option<i64>,
    ) -> Bytes {
        let mut metadata = match (self, token) {
            (Self::Custom, _) => json!({"continue": token, "resourceVersion": version}),
            (_, "") => json!({"resourceVersion": version}),
            _ => json!({"resourceVersion": version, "continue": token}),
        };
        if let Some(remaining) = remaining {
            metadata["remainingItemCount"] = remaining.into();
        }
        let items: Vec<_> = things.iter().map(|thing| self.json(thing, false)).collect();
        let built_in =
            json!({"kind": "ThingList", "apiVersion": "v1", "metadata": metadata, "items": items});
        match self {
            Self::BuiltIn => format!("{built_in}\n").into(),
            Self::Indented => format!("{built_in:#}").into(),
            Self::Custom => json!({"apiVersion": "v1", "items": items, "kind": "ThingList", "metadata": metadata}).to_string().into(),
            Self::Protobuf => {
                let metadata = ListMeta { self_link: String::new(), version: version.into(), token: token.into(), remaining };
                seal("ThingList", &List { metadata, items: things.to_vec() }).into()
            }
        }
    }

    pub(crate) fn frame(self, kind: &str, thing: &Thing) -> Bytes {
        if self.encoding() == Encoding::Json {
            return format!(
                "{}\n",
                json!({"type": kind, "object": self.json(thing, true)})
            )
            .into();
        }
        let event = WatchEvent {
            kind: kind.into(),
            object: Raw {
                raw: seal("Thing", thing),
            },
        }
        .encode_to_vec();
        [&(event.len() as u32).to_be_bytes(), event.as_slice()]
            .concat()
            .into()
    }

    fn json(
        self,
        Thing {
            metadata, payload, ..
        }: &Thing,
        alone: bool,
    ) -> Value {
        let mut meta = json!({"name": metadata.name, "namespace": metadata.namespace, "resourceVersion": metadata.version});
        if !metadata.annotations.is_empty() {
            meta["annotations"] = json!(metadata.annotations);
        }
        // Members with the names that a list has must not be taken for the list's.
        let spec = json!({"items": [payload], "metadata": {"namespace": "other"}});
        match (self, alone) {
            (Self::Custom, _) => {
                json!({"apiVersion": "v1", "kind": "Thing", "metadata": meta, "spec": spec})
            }
            (_, true) => {
                json!({"kind": "Thing", "apiVersion": "v1", "metadata": meta, "spec": spec})
            }
            (_, false) => json!({"metadata": meta, "spec": spec}),
        }
    }
}

fn seal(kind: &str, message: &impl Message) -> Vec<u8> {
    let type_meta = TypeMeta {
        api_version: "v1".into(),
        kind: kind.into(),
    };
    let unknown = Unknown {
        type_meta,
        raw: message.encode_to_vec(),
        ..Unknown::default()
    };
    [b"k8s\0", unknown.encode_to_vec().as_slice()].concat()
}

pub(crate) fn things() -> impl Strategy<Value = Vec<Thing>> {
    let thing = (
        "[a-c]{1,3}",
        "[a-c]{1,3}",
        1..u64::MAX,
        "[\\]\\[{}\",:\n\\\\é ]{0,200}",
    )
        .prop_map(|(name, namespace, wide, payload)| {
            let metadata = Metadata {
                name,
                namespace,
                version: wide.to_string(),
                annotations: BTreeMap::new(),
            };
            Thing {
                metadata,
                payload,
                wide,
            }
        });
    prop::collection::vec(thing, 0..4)
}
