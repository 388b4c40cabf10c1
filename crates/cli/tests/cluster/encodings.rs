//! Reading lists and events in every encoding, with none of the product's own code.

use corral_testkit::{Client, Reply, Watch, object_key};
use serde_json::{Value, json};

pub(crate) const JSON: &str = "application/json";
pub(crate) const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";

/// Every `Accept` for a list. Custom resources have all but the last.
pub(crate) const ACCEPTS: [&str; 5] = [
    JSON,
    TABLE,
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
    "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
    PROTOBUF,
];

/// The `Accept` for single objects and events that goes with a list's.
pub(crate) fn for_objects(accept: &str) -> String {
    accept.replace("MetadataList", "Metadata")
}

#[track_caller]
pub(crate) fn fetch(client: &Client, path: &str, accept: &str) -> Reply {
    let reply = client.request("GET", path).header("accept", accept).send();
    assert_eq!(reply.status, 200, "as {accept}: {reply:?}");
    assert!(
        accept.starts_with(&reply.header("content-type")[..16]),
        "as {accept}: {reply:?}"
    );
    reply
}

#[track_caller]
pub(crate) fn open(client: &Client, path: &str, accept: &str) -> Watch {
    client
        .request("GET", path)
        .header("accept", &for_objects(accept))
        .watch()
}

/// What a list says.
#[derive(Debug)]
pub(crate) struct Page {
    pub(crate) keys: Vec<String>,
    pub(crate) version: String,
    /// The continue token, ready for a query; empty on the last page.
    pub(crate) next: String,
}

pub(crate) fn page(body: &[u8]) -> Page {
    let (keys, version, next) = if body.starts_with(MAGIC) {
        let list = unwrapped(body);
        let items = fields(list).into_iter().filter(|(number, _)| *number == 2);
        let keys = items.map(|(_, item)| protobuf_key(item)).collect();
        (keys, text(field(list, 1), 2), text(field(list, 1), 3))
    } else {
        let list: Value = serde_json::from_slice(body).unwrap();
        let items = list["items"]
            .as_array()
            .into_iter()
            .flatten()
            .map(object_key);
        let rows = list["rows"].as_array().into_iter().flatten().map(row_key);
        let meta = |name: &str| {
            list["metadata"][name]
                .as_str()
                .unwrap_or_default()
                .to_owned()
        };
        (
            items.chain(rows).collect(),
            meta("resourceVersion"),
            meta("continue"),
        )
    };
    Page {
        keys,
        version,
        next: form_urlencoded::byte_serialize(next.as_bytes()).collect(),
    }
}

/// A watch event as `TYPE namespace/name`; a bookmark is `BOOKMARK`, or `END` after initial events.
pub(crate) fn summary(frame: &[u8]) -> String {
    let (kind, key) = match serde_json::from_slice::<Value>(frame) {
        Ok(event) => {
            let key = event["object"]["rows"]
                .get(0)
                .map_or_else(|| object_key(&event["object"]), row_key);
            (event["type"].as_str().unwrap().to_owned(), key)
        }
        Err(_) => (
            text(frame, 1),
            protobuf_key(unwrapped(field(field(frame, 2), 1))),
        ),
    };
    match kind.as_str() {
        "BOOKMARK" if String::from_utf8_lossy(frame).contains("k8s.io/initial-events-end") => {
            "END".into()
        }
        "BOOKMARK" | "ERROR" => kind,
        _ => format!("{kind} {key}"),
    }
}

/// The summaries of the next `count` events, leaving out plain bookmarks.
#[track_caller]
pub(crate) fn next_events(watch: &mut Watch, count: usize) -> Vec<String> {
    let events = std::iter::from_fn(|| watch.frame().map(|frame| summary(&frame)));
    events
        .filter(|event| event != "BOOKMARK")
        .take(count)
        .collect()
}

/// The events with which a streaming list of `keys` begins.
pub(crate) fn initial_events(keys: &[String]) -> Vec<String> {
    keys.iter()
        .map(|key| format!("ADDED {key}"))
        .chain(["END".into()])
        .collect()
}

/// A row with no object has only its name.
fn row_key(row: &Value) -> String {
    if row["object"].is_object() {
        return object_key(&row["object"]);
    }
    row["cells"][0].as_str().unwrap_or_default().into()
}

const MAGIC: &[u8] = b"k8s\0";

/// The message inside a protobuf envelope.
pub(crate) fn unwrapped(body: &[u8]) -> &[u8] {
    field(body.strip_prefix(MAGIC).unwrap(), 2)
}

/// A protobuf envelope around `message`.
pub(crate) fn wrapped(api_version: &str, kind: &str, message: &[u8]) -> Vec<u8> {
    let type_meta = [encoded(1, api_version), encoded(2, kind)].concat();
    [MAGIC, &encoded(1, type_meta), &encoded(2, message)].concat()
}

/// One length-delimited field of under 128 bytes.
pub(crate) fn encoded(number: u8, value: impl AsRef<[u8]>) -> Vec<u8> {
    let value = value.as_ref();
    assert!(value.len() < 128);
    [&[number << 3 | 2, value.len() as u8], value].concat()
}

fn protobuf_key(object: &[u8]) -> String {
    let namespace = Some(text(field(object, 1), 3)).filter(|namespace| !namespace.is_empty());
    object_key(&json!({"metadata": {"name": text(field(object, 1), 1), "namespace": namespace}}))
}

fn text(message: &[u8], number: u64) -> String {
    String::from_utf8_lossy(field(message, number)).into_owned()
}

pub(crate) fn field(message: &[u8], number: u64) -> &[u8] {
    let found = fields(message)
        .into_iter()
        .find(|(each, _)| *each == number);
    found.map_or(&[], |(_, value)| value)
}

/// Each field's number and bytes. Kubernetes uses varints and length-delimited fields only.
pub(crate) fn fields(mut message: &[u8]) -> Vec<(u64, &[u8])> {
    let mut found = Vec::new();
    while !message.is_empty() {
        let tag = varint(&mut message);
        let start = message;
        let number = varint(&mut message);
        let value = match tag & 7 {
            0 => &start[..start.len() - message.len()],
            2 => message.split_off(..number as usize).unwrap(),
            other => panic!("wire type {other}"),
        };
        found.push((tag >> 3, value));
    }
    found
}

fn varint(bytes: &mut &[u8]) -> u64 {
    let length = bytes.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1;
    let digits = bytes.split_off(..length).unwrap().iter().rev();
    digits.fold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f))
}
