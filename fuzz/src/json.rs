//! Lists and watch frames in JSON agree with `serde_json`'s reading of the whole document.

use bytes::Bytes;
use corral_api::{Encoding::Json, Revision};
use corral_wire::{Event, EventType, Page, owners};
use serde_json::Value;

use crate::frames::{check_answers, check_forwarding, check_merging, frames};

/// The input is the body of a list, a watch, an object, a patch or a review.
pub fn check(input: &[u8]) {
    let body = Bytes::copy_from_slice(input);
    if let Ok(page) = Page::parse(Json, &body) {
        check_merging(Json, &page);
        check_list(&page, input);
    }
    if let Ok(page) = Page::of_object(Json, &body) {
        check_merging(Json, &page);
    }
    let lines = body.split_inclusive(|byte| *byte == b'\n');
    let lines: Vec<_> = lines.filter(|line| line.ends_with(b"\n")).collect();
    assert_eq!(frames(Json, &body), lines);
    for line in lines {
        if let Ok(event) = Event::parse(Json, body.slice_ref(line)) {
            check_forwarding(Json, &event);
            check_event(&event, line);
        }
    }
    check_answers(Json, input);
    if let (Ok(found), Some(object)) = (owners::set_by(input), object(input))
        && object["metadata"].is_object()
    {
        let written = object["metadata"].get("ownerReferences");
        let count = written.map(|list| list.as_array().map_or(0, Vec::len));
        assert_eq!(found.map(|owners| owners.len()), count);
    }
}

/// `None` for what only a reader of the whole refuses, such as a number out of range.
fn object(bytes: &[u8]) -> Option<Value> {
    serde_json::from_slice(bytes).ok().filter(Value::is_object)
}

/// How many members the objects in a valid document have, repeated ones too.
fn members(json: &[u8]) -> usize {
    let (mut bytes, mut quoted, mut count) = (json.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => quoted = !quoted,
            b':' if !quoted => count += 1,
            _ => {}
        }
    }
    count
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The namespace, or else the name. `None` unless the metadata is laid out as a server does it.
fn home(object: &Value) -> Option<&str> {
    let metadata = object.get("metadata").filter(|value| value.is_object())?;
    let namespace = Some(text(&metadata["namespace"])).filter(|name| !name.is_empty());
    Some(namespace.unwrap_or(text(&metadata["name"])))
}

fn check_list(page: &Page, body: &[u8]) {
    let Some(list) = object(body) else { return };
    let items = list.get("items").or(list.get("rows"));
    let items = items
        .and_then(Value::as_array)
        .map_or(&[][..], Vec::as_slice);
    assert_eq!(page.items.len(), items.len());
    assert_eq!(page.version, text(&list["metadata"]["resourceVersion"]));
    let token = page.continue_token.as_deref().unwrap_or_default();
    assert_eq!(token, text(&list["metadata"]["continue"]));
    let is_table = page.shape.is_table();
    for (bytes, item) in page.items.iter().zip(items) {
        assert_eq!(&serde_json::from_slice::<Value>(bytes).unwrap(), item);
        let expected = home(if is_table { &item["object"] } else { item });
        if let (Ok(meta), Some(expected)) = (page.shape.meta(bytes), expected) {
            assert_eq!(meta.home(), expected);
        }
    }
    let mut hidden = page.clone();
    if is_table && hidden.hide_row_objects().is_ok() {
        for row in hidden.items.iter().filter_map(|row| object(row)) {
            assert!(row["object"].is_null());
        }
    }
}

fn check_event(event: &Event, line: &[u8]) {
    let Some(whole) = object(line) else { return };
    // No server repeats a key. We may stop at the first of two, where `Value` keeps the last.
    if members(line) != members(whole.to_string().as_bytes()) {
        return;
    }
    let object = &whole["object"];
    match (text(&whole["type"]), &event.kind) {
        ("ERROR", kind) => return assert!(matches!(kind, EventType::Error(_))),
        ("BOOKMARK", kind) => assert_eq!(*kind, EventType::Bookmark),
        (_, kind) => assert_eq!(*kind, EventType::Change),
    }
    if let Some(expected) = home(object) {
        let version = text(&object["metadata"]["resourceVersion"]);
        assert_eq!(event.revision, Revision::parse(version));
        assert!(object["kind"] == "Table" || event.home == expected);
    }
}
