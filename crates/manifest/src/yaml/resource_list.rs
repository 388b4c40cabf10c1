//! The input of a KRM function: a list like any other, with the function's settings beside its items.

use serde_json::Value;

use super::{Error, read, read_value};
use crate::Object;

/// The items of a `ResourceList`, and its `functionConfig`, which is null if there is none.
pub fn read_resource_list(file: &str, text: &str) -> Result<(Vec<Object>, Value), Error> {
    let items = read(file, text.as_bytes())?;
    // `read` has reported any fault, with its position.
    let list = read_value(text).unwrap_or_default();
    Ok((items, list["functionConfig"].clone()))
}
