//! OpenAPI v3 documents, cut down to the schemas of custom resources.

use std::collections::BTreeMap;
use std::sync::Arc;

use corral_api::{GroupVersion, Query};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

const CUSTOM_TITLE: &str = "Kubernetes CRD Swagger";

/// `/openapi/v3`: the documents that there are.
#[derive(Debug, Deserialize)]
pub struct DocumentIndex {
    paths: BTreeMap<String, Link>,
}

#[derive(Debug, Deserialize)]
struct Link {
    #[serde(rename = "serverRelativeURL")]
    url: String,
}

impl DocumentIndex {
    /// A digest of a group version's document. The documents of custom resources all have one.
    pub fn hash(&self, group_version: &GroupVersion) -> Option<String> {
        let link = self.paths.get(&format!("apis/{group_version}"))?;
        let (_, query) = link.url.split_once('?')?;
        Query::parse(query).get("hash").map(str::to_owned)
    }
}

/// The document of one group version: its kinds, if they are custom.
#[derive(Debug)]
pub struct Document(Option<BTreeMap<String, Published>>);

/// What a document says of one kind.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Published {
    /// JSON text, which takes a fraction of the memory of a tree.
    pub(super) schema: Arc<str>,
    pub(super) selectable_fields: Vec<String>,
    pub(super) list_kind: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Outline<'a> {
    info: Info,
    #[serde(borrow)]
    components: Components<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    title: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Components<'a> {
    #[serde(borrow)]
    schemas: BTreeMap<String, &'a RawValue>,
}

impl Document {
    /// Reads the document of `group_version`.
    pub fn parse(group_version: &GroupVersion, text: &[u8]) -> serde_json::Result<Self> {
        let outline: Outline = serde_json::from_slice(text)?;
        if outline.info.title != CUSTOM_TITLE {
            return Ok(Self(None));
        }
        let mut kinds = BTreeMap::new();
        let mut lists = Vec::new();
        for text in outline.components.schemas.values() {
            let mut schema: Map<String, Value> = serde_json::from_str(text.get())?;
            let Some(kind) = take_kind(&mut schema, group_version) else {
                continue;
            };
            match listed_kind(&schema) {
                Some(item) => lists.push((item.to_owned(), kind)),
                None => drop(kinds.insert(kind, publish(schema))),
            }
        }
        for (item, list_kind) in lists {
            if let Some(published) = kinds.get_mut(&item) {
                published.list_kind = Some(list_kind);
            }
        }
        Ok(Self(Some(kinds)))
    }

    pub(super) fn is_custom(&self) -> bool {
        self.0.is_some()
    }

    pub(super) fn kind(&self, kind: &str) -> Option<&Published> {
        self.0.as_ref()?.get(kind)
    }
}

fn take_kind(schema: &mut Map<String, Value>, group_version: &GroupVersion) -> Option<String> {
    let marks = schema.shift_remove("x-kubernetes-group-version-kind")?;
    let mark = marks.as_array()?.iter().find(|mark| {
        mark["group"] == group_version.group && mark["version"] == group_version.version
    })?;
    mark["kind"].as_str().map(str::to_owned)
}

/// A definition's own schema may hold no `$ref`, so only a list has one here.
fn listed_kind(schema: &Map<String, Value>) -> Option<&str> {
    let reference = schema.get("properties")?.pointer("/items/items/$ref")?;
    reference.as_str()?.rsplit('.').next()
}

fn publish(mut schema: Map<String, Value>) -> Published {
    let selectable = schema.shift_remove("x-kubernetes-selectable-fields");
    let paths = selectable.iter().filter_map(Value::as_array).flatten();
    let paths = paths.filter_map(|field| field["fieldPath"].as_str());
    let mut schema = Value::Object(schema);
    drop_references(&mut schema);
    Published {
        schema: schema.to_string().into(),
        selectable_fields: paths.map(|path| format!(".{path}")).collect(),
        list_kind: None,
    }
}

/// The server points each `metadata` at ObjectMeta, where a definition says only "object".
fn drop_references(schema: &mut Value) {
    if schema.get("$ref").is_some() || schema.pointer("/allOf/0/$ref").is_some() {
        *schema = json!({"type": "object"});
    }
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(drop_references),
            ("items" | "additionalProperties", inner) => drop_references(inner),
            _ => {}
        }
    }
}
