//! Places in a JSON document, and replacing what stands there without touching the rest.

use std::{borrow::Cow, ops::Range};

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Malformed, Meta};

/// The little of an object that merging reads.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Head<'a> {
    #[serde(borrow, default)]
    pub(crate) kind: Cow<'a, str>,
    #[serde(borrow, default)]
    pub(crate) api_version: Cow<'a, str>,
    #[serde(borrow, default)]
    pub(crate) metadata: Meta<'a>,
}

/// The parts of a Table that change between events.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Table<'a> {
    #[serde(borrow)]
    pub(crate) column_definitions: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(crate) rows: Option<Vec<&'a RawValue>>,
}

/// One row of a Table.
#[derive(Deserialize)]
pub(crate) struct Row<'a> {
    #[serde(borrow)]
    pub(crate) object: Option<&'a RawValue>,
}

/// Where `part`, which was borrowed from `whole`, lies in it.
pub(crate) fn place(whole: &[u8], part: &RawValue) -> Range<usize> {
    let start = part.get().as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.get().len()
}

/// `part`, in a way that does not keep its document alive.
pub(crate) fn copy(part: &RawValue) -> Bytes {
    Bytes::copy_from_slice(part.get().as_bytes())
}

/// `row` with `null` for its object, as the server writes it under `includeObject=None`.
pub(crate) fn without_object(row: &[u8]) -> Result<Vec<u8>, Malformed> {
    let Some(object) = serde_json::from_slice::<Row>(row)?.object else {
        return Ok(row.to_vec());
    };
    let place = place(row, object);
    Ok([&row[..place.start], b"null", &row[place.end..]].concat())
}

/// `text` as a JSON string.
pub(crate) fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
