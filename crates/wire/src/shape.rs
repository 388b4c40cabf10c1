//! What the items of one list or watch look like, and how to read their metadata.

use std::borrow::Cow;

use bytes::Bytes;
use corral_api::{Encoding, Form, Revision};
use serde::Deserialize;

use crate::{Malformed, json, protobuf};

/// The columns of a Table that no server described to us.
const PLAIN_COLUMNS: &str = r#"[{"name":"Name","type":"string","format":"name","description":"","priority":0},{"name":"Created At","type":"date","format":"","description":"","priority":0}]"#;

/// The type and encoding of the items in one answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Shape {
    /// How they are encoded.
    pub encoding: Encoding,
    /// Their `apiVersion`.
    pub api_version: String,
    /// Their kind; `Table` for rows.
    pub kind: String,
    /// A Table's `columnDefinitions`, as JSON.
    pub columns: Option<Bytes>,
}

/// The identity and version of one object.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta<'a> {
    /// Empty for a cluster-scoped object.
    #[serde(borrow)]
    pub namespace: Cow<'a, str>,
    /// The object's name.
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    /// The object's version.
    #[serde(borrow)]
    pub resource_version: Cow<'a, str>,
}

impl Meta<'_> {
    /// The object's namespace; for a Namespace, or any cluster-scoped object, its own name.
    pub fn home(&self) -> &str {
        if self.namespace.is_empty() {
            &self.name
        } else {
            &self.namespace
        }
    }

    /// The version, if it is a number.
    pub fn revision(&self) -> Option<Revision> {
        Revision::parse(&self.resource_version)
    }
}

impl Shape {
    /// The shape in which a server would give objects of `kind` to a client that wants `choice`.
    pub fn negotiated((encoding, form): (Encoding, Form), api_version: &str, kind: &str) -> Self {
        let (api_version, kind, columns) = match form {
            Form::Object => (api_version.to_owned(), kind, None),
            Form::Metadata(api_version) => (api_version, "PartialObjectMetadata", None),
            Form::Table(api_version) => (api_version, "Table", Some(PLAIN_COLUMNS.into())),
        };
        Self {
            encoding,
            api_version,
            kind: kind.to_owned(),
            columns,
        }
    }

    pub(crate) fn new(encoding: Encoding, api_version: &str, kind: &str) -> Self {
        Self::negotiated((encoding, Form::Object), api_version, kind)
    }

    /// Whether the items are rows of a Table.
    pub fn is_table(&self) -> bool {
        is_table(&self.api_version, &self.kind)
    }

    /// The metadata of `item`, an item of a list of this shape.
    pub fn meta<'a>(&self, item: &'a [u8]) -> Result<Meta<'a>, Malformed> {
        if self.encoding == Encoding::Protobuf {
            let metadata = protobuf::field(item, 1)?;
            let text = |number| protobuf::text(metadata, number).map(Cow::Borrowed);
            return Ok(Meta {
                name: text(1)?,
                namespace: text(3)?,
                resource_version: text(6)?,
            });
        }
        let object = if self.is_table() {
            let row: json::Row = serde_json::from_slice(item)?;
            row.object
                .ok_or(Malformed::Structure("a Table row has no object"))?
                .get()
                .as_bytes()
        } else {
            item
        };
        Ok(serde_json::from_slice::<json::Head>(object)?.metadata)
    }

    /// A Table of this shape, as JSON.
    pub(crate) fn table(&self, version: &str, with_columns: bool, rows: &[u8]) -> Vec<u8> {
        let (api_version, version) = (json::quote(&self.api_version), json::quote(version));
        let head = format!(
            r#"{{"kind":"Table","apiVersion":{api_version},"metadata":{{"resourceVersion":{version}}},"columnDefinitions":"#
        );
        let columns = self
            .columns
            .as_deref()
            .filter(|_| with_columns)
            .unwrap_or(b"null");
        [head.as_bytes(), columns, br#","rows":["#, rows, b"]}"].concat()
    }

    /// The JSON members that name `kind` in this shape's version.
    pub(crate) fn type_members(&self, kind: &str) -> String {
        format!(
            r#""kind":{},"apiVersion":{}"#,
            json::quote(kind),
            json::quote(&self.api_version)
        )
    }
}

/// A custom resource may be called Table too, but not in this group.
pub(crate) fn is_table(api_version: &str, kind: &str) -> bool {
    kind == "Table" && api_version.starts_with("meta.k8s.io/")
}
