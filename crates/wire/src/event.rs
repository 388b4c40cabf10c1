//! One frame of a watch, read just far enough to place it.

use std::borrow::Cow;

use bytes::Bytes;
use corral_api::{Encoding, Revision, Status};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    Malformed, Meta, Shape, json, lead,
    protobuf::{self, Envelope},
    shape, status, unframe,
};

/// What a frame says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum EventType {
    /// An object was added, modified or deleted.
    Change,
    /// Nothing more happened up to this revision.
    Bookmark,
    /// The watch is over.
    Error(Status),
}

/// A frame, with what merging needs to know of it.
#[derive(Debug, Clone)]
pub struct Event {
    /// What it says.
    pub kind: EventType,
    /// The revision from which a client that saw it would resume.
    pub revision: Option<Revision>,
    /// See [`Meta::home`].
    pub home: String,
    pub(crate) frame: Bytes,
    encoding: Encoding,
    /// For a Table: the event's type and the Table.
    pub(crate) table: Option<Box<(String, Bytes)>>,
}

#[derive(Deserialize)]
struct JsonEvent<'a, T> {
    #[serde(borrow, rename = "type")]
    kind: Cow<'a, str>,
    object: T,
}

impl Event {
    /// Reads a frame from a [`Framer`](crate::Framer).
    pub fn parse(encoding: Encoding, frame: Bytes) -> Result<Self, Malformed> {
        let message = unframe(encoding, &frame);
        let mut event = Self {
            kind: EventType::Change,
            revision: None,
            home: String::new(),
            frame,
            encoding,
            table: None,
        };
        match encoding {
            Encoding::Json => event.read_json(&message)?,
            Encoding::Protobuf => event.read_protobuf(&message)?,
        }
        Ok(event)
    }

    /// The size of the frame in bytes.
    pub fn size(&self) -> usize {
        self.frame.len()
    }

    /// The object in the frame, as a GET would have returned it.
    pub fn object(&self) -> Result<Bytes, Malformed> {
        let message = unframe(self.encoding, &self.frame);
        if self.encoding == Encoding::Protobuf {
            return Ok(message.slice_ref(embedded(&message)?));
        }
        let event = serde_json::from_slice::<JsonEvent<&RawValue>>(&message)?;
        Ok(message.slice(json::place(&message, event.object)))
    }

    /// The shape of the object in the frame.
    pub(crate) fn shape(&self) -> Result<Shape, Malformed> {
        let message = unframe(self.encoding, &self.frame);
        if self.encoding == Encoding::Protobuf {
            let object = Envelope::open(embedded(&message)?)?;
            return Ok(Shape::new(self.encoding, object.api_version, object.kind));
        }
        let head = serde_json::from_slice::<JsonEvent<json::Head>>(&message)?.object;
        let mut shape = Shape::new(self.encoding, &head.api_version, &head.kind);
        if let Some((_, table)) = self.table.as_deref() {
            let columns = serde_json::from_slice::<json::Table>(table)?.column_definitions;
            shape.columns = columns.map(json::copy);
        }
        Ok(shape)
    }

    fn read_json(&mut self, message: &Bytes) -> Result<(), Malformed> {
        let JsonEvent { kind, object: head } = match lead::read(message) {
            Some((kind, object)) => JsonEvent {
                kind: kind.into(),
                object,
            },
            None => serde_json::from_slice(message)?,
        };
        let object = || {
            let event = serde_json::from_slice::<JsonEvent<&RawValue>>(message);
            event.map(|event| message.slice(json::place(message, event.object)))
        };
        if kind == "ERROR" {
            self.kind = EventType::Error(status::parse(Encoding::Json, &object()?)?);
            return Ok(());
        }
        self.place(&kind, &head.metadata);
        if shape::is_table(&head.api_version, &head.kind) {
            let table = object()?;
            let rows = serde_json::from_slice::<json::Table>(&table)?
                .rows
                .unwrap_or_default();
            if let Some(row) = rows.first().filter(|_| self.kind == EventType::Change) {
                let shape = Shape::new(Encoding::Json, &head.api_version, &head.kind);
                self.home = shape.meta(row.get().as_bytes())?.home().to_owned();
            }
            self.table = Some(Box::new((kind.into_owned(), table)));
        }
        Ok(())
    }

    fn read_protobuf(&mut self, message: &[u8]) -> Result<(), Malformed> {
        let (kind, embedded) = (protobuf::text(message, 1)?, embedded(message)?);
        if kind == "ERROR" {
            self.kind = EventType::Error(status::parse(Encoding::Protobuf, embedded)?);
        } else {
            let shape = Shape::new(Encoding::Protobuf, "", "");
            self.place(kind, &shape.meta(Envelope::open(embedded)?.message)?);
        }
        Ok(())
    }

    fn place(&mut self, kind: &str, meta: &Meta) {
        if kind == "BOOKMARK" {
            self.kind = EventType::Bookmark;
        }
        self.revision = meta.revision();
        self.home = meta.home().to_owned();
    }
}

fn embedded(event: &[u8]) -> Result<&[u8], Malformed> {
    protobuf::field(protobuf::field(event, 2)?, 1)
}
