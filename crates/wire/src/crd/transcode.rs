//! JSON to protobuf, by a table. A member that the table lacks is left out, as a client that did
//! not know it would skip it; one of the wrong type is an error.

use serde_json::Value;

use crate::{Malformed, protobuf::Message};

const WRONG_TYPE: Malformed = Malformed::Structure("a schema has a value of the wrong type");

/// The JSON name, number and type of each field of a message.
pub(super) type Table = &'static [(&'static str, u64, Type)];

/// How a JSON value is written.
#[derive(Clone, Copy)]
pub(super) enum Type {
    Text,
    Flag,
    Integer,
    Double,
    /// An RFC 3339 time, written as seconds.
    Time,
    /// Any value, written as its JSON text.
    Json,
    Nested(Table),
    /// [`SCHEMA`](super::messages::SCHEMA), which a table cannot name as it holds itself.
    Schema,
    /// A schema, where the API allows an array of them too.
    Items,
    /// A schema or a boolean.
    SchemaOrFlag,
    List(&'static Type),
    Map(&'static Type),
}

pub(super) fn message(table: Table, object: &Value) -> Result<Message, Malformed> {
    let members = object.as_object().ok_or(WRONG_TYPE)?;
    table.iter().try_fold(
        Message::default(),
        |message, (name, number, of)| match members.get(*name) {
            Some(value) => field(message, *number, *of, value),
            None => Ok(message),
        },
    )
}

fn field(to: Message, number: u64, of: Type, value: &Value) -> Result<Message, Malformed> {
    let inner = Message::default();
    Ok(match (of, value) {
        (Type::Json, _) => to.bytes(number, inner.bytes(1, value.to_string())),
        (_, Value::Null) => to,
        (Type::Text, Value::String(text)) => to.bytes(number, text),
        (Type::Flag, Value::Bool(flag)) => to.number(number, (*flag).into()),
        (Type::Integer, _) => to.number(number, value.as_i64().ok_or(WRONG_TYPE)?.cast_unsigned()),
        (Type::Double, _) => to.double(number, value.as_f64().ok_or(WRONG_TYPE)?),
        (Type::Time, Value::String(text)) => {
            let time: jiff::Timestamp = text.parse().map_err(|_| WRONG_TYPE)?;
            to.bytes(number, inner.number(1, time.as_second().cast_unsigned()))
        }
        (Type::Nested(table), _) => to.bytes(number, message(table, value)?),
        (Type::Schema, _) => to.bytes(number, message(super::messages::SCHEMA, value)?),
        (Type::Items, _) => to.bytes(number, field(inner, 1, Type::Schema, value)?),
        (Type::SchemaOrFlag, Value::Bool(flag)) => {
            to.bytes(number, inner.number(1, (*flag).into()))
        }
        (Type::SchemaOrFlag, _) => {
            to.bytes(number, field(inner.number(1, 1), 2, Type::Schema, value)?)
        }
        (Type::List(of), Value::Array(values)) => values
            .iter()
            .try_fold(to, |to, value| field(to, number, *of, value))?,
        (Type::Map(of), Value::Object(members)) => {
            members.iter().try_fold(to, |to, (key, value)| {
                field(Message::default().bytes(1, key), 2, *of, value)
                    .map(|entry| to.bytes(number, entry))
            })?
        }
        _ => return Err(WRONG_TYPE),
    })
}
