//! Writes the frames of one client's watch, so that many streams read as one.

use bytes::Bytes;
use corral_api::{Encoding, Revision};
use serde_json::{json, value::RawValue};

use crate::{
    Event, Malformed, Shape, json,
    protobuf::{Envelope, Message},
};

const END_OF_INITIAL_EVENTS: &str = "k8s.io/initial-events-end";

/// A whole watch frame around `object`, which is JSON or a sealed [`Envelope`].
pub fn frame(encoding: Encoding, kind: &str, object: &[u8]) -> Bytes {
    match encoding {
        Encoding::Json => [
            br#"{"type":"#,
            json::quote(kind).as_bytes(),
            br#","object":"#,
            object,
            b"}\n",
        ]
        .concat(),
        Encoding::Protobuf => {
            let event = Message::default()
                .bytes(1, kind)
                .bytes(2, Message::default().bytes(1, object));
            [&(event.as_ref().len() as u32).to_be_bytes(), event.as_ref()].concat()
        }
    }
    .into()
}

/// The frames of one watch. A Table's columns go out once, with the first frame.
#[derive(Debug)]
pub struct EventWriter {
    shape: Option<Shape>,
    hide_row_objects: bool,
    columns_sent: bool,
}

impl EventWriter {
    /// A writer for items of `shape`, or of whatever shape it first [learns](Self::learn).
    pub fn new(shape: Option<Shape>, hide_row_objects: bool) -> Self {
        Self {
            shape,
            hide_row_objects,
            columns_sent: false,
        }
    }

    /// Notes the shape of an upstream frame. Call it for each one, also those that are dropped:
    /// a stream's first frame alone has the columns.
    pub fn learn(&mut self, event: &Event) -> Result<(), Malformed> {
        if self.shape.is_none() {
            self.shape = Some(event.shape()?);
        }
        Ok(())
    }

    /// Notes the shape of a list whose items are to be sent as events.
    pub fn learn_shape(&mut self, shape: &Shape) {
        self.shape.get_or_insert_with(|| shape.clone());
    }

    /// Whether it knows enough to write a bookmark.
    pub fn has_shape(&self) -> bool {
        self.shape.is_some()
    }

    /// The frame for an upstream event. Only a Table's wrapping ever differs from what came.
    pub fn forward(&mut self, event: Event) -> Result<Bytes, Malformed> {
        let Some((kind, table)) = event.table.as_deref() else {
            return Ok(event.frame);
        };
        let rows = serde_json::from_slice::<json::Table>(table)?
            .rows
            .unwrap_or_default();
        let row = rows
            .first()
            .ok_or(Malformed::Structure("a Table event has no row"))?;
        self.row(
            kind,
            event.revision.unwrap_or_default(),
            row.get().as_bytes(),
        )
    }

    /// An event of type `kind` for an item of a list.
    pub fn item(&mut self, kind: &str, item: &[u8]) -> Result<Bytes, Malformed> {
        let shape = self.shape()?;
        if shape.is_table() {
            return self.row(kind, shape.meta(item)?.revision().unwrap_or_default(), item);
        }
        if shape.encoding == Encoding::Protobuf {
            let object = Envelope {
                api_version: &shape.api_version,
                kind: &shape.kind,
                message: item,
            };
            return Ok(frame(shape.encoding, kind, object.seal().as_ref()));
        }
        // The items of a built-in list lack their type, and an event needs it.
        if !item.starts_with(br#"{"metadata":"#)
            || !serde_json::from_slice::<json::Head>(item)?.kind.is_empty()
        {
            return Ok(frame(shape.encoding, kind, item));
        }
        let typed = [
            b"{",
            shape.type_members(&shape.kind).as_bytes(),
            b",",
            &item[1..],
        ]
        .concat();
        Ok(frame(shape.encoding, kind, &typed))
    }

    /// A bookmark at `revision`, which may be the one that ends a streaming list.
    pub fn bookmark(
        &mut self,
        revision: Revision,
        ends_initial_events: bool,
    ) -> Result<Bytes, Malformed> {
        let shape = self.shape()?;
        if shape.encoding == Encoding::Protobuf {
            let mut metadata = Message::default().bytes(6, revision.to_string());
            if ends_initial_events {
                metadata = metadata.bytes(
                    12,
                    Message::default()
                        .bytes(1, END_OF_INITIAL_EVENTS)
                        .bytes(2, "true"),
                );
            }
            return self.item("BOOKMARK", Message::default().bytes(1, metadata).as_ref());
        }
        let mut metadata = json!({"resourceVersion": revision.to_string()});
        if ends_initial_events {
            metadata["annotations"] = json!({END_OF_INITIAL_EVENTS: "true"});
        }
        let item = if shape.is_table() {
            let columns: Vec<&RawValue> =
                serde_json::from_slice(shape.columns.as_deref().unwrap_or(b"[]"))?;
            let object = json!({"kind": "PartialObjectMetadata", "apiVersion": shape.api_version, "metadata": metadata});
            json!({"cells": vec![""; columns.len()], "object": object})
        } else {
            json!({"metadata": metadata})
        };
        self.item("BOOKMARK", item.to_string().as_bytes())
    }

    fn row(&mut self, kind: &str, revision: Revision, row: &[u8]) -> Result<Bytes, Malformed> {
        let hidden = self
            .hide_row_objects
            .then(|| json::without_object(row))
            .transpose()?;
        let first = !std::mem::replace(&mut self.columns_sent, true);
        let table = self.shape()?.table(
            &revision.to_string(),
            first,
            hidden.as_deref().unwrap_or(row),
        );
        Ok(frame(Encoding::Json, kind, &table))
    }

    fn shape(&self) -> Result<&Shape, Malformed> {
        self.shape.as_ref().ok_or(Malformed::Structure(
            "no event has shown what type the watch is of",
        ))
    }
}
