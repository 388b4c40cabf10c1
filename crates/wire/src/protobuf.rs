//! Just enough protobuf: find a message's fields without copying, and write them.

use crate::Malformed;

pub(crate) const MAGIC: &[u8] = b"k8s\0";
const TRUNCATED: Malformed = Malformed::Structure("a protobuf message is cut short");

/// One field of a message.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Field<'a> {
    pub(crate) number: u64,
    /// The payload: a nested message, a string, or the bytes of a number.
    pub(crate) value: &'a [u8],
    /// The field as it was encoded, tag included.
    pub(crate) whole: &'a [u8],
}

/// The fields of `message`, in order. Ends after the first fault.
pub(crate) fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<Field<'_>, Malformed>> {
    std::iter::from_fn(move || {
        if message.is_empty() {
            return None;
        }
        let field = next_field(message);
        message = field
            .as_ref()
            .map_or(&[], |field| &message[field.whole.len()..]);
        Some(field)
    })
}

fn next_field(message: &[u8]) -> Result<Field<'_>, Malformed> {
    let (tag, rest) = varint(message)?;
    let (length, rest) = match tag & 7 {
        0 => ((rest.len() - varint(rest)?.1.len()) as u64, rest),
        1 => (8, rest),
        2 => varint(rest)?,
        5 => (4, rest),
        _ => {
            return Err(Malformed::Structure(
                "a protobuf field has an unknown wire type",
            ));
        }
    };
    let value = usize::try_from(length)
        .ok()
        .and_then(|n| rest.get(..n))
        .ok_or(TRUNCATED)?;
    let whole = &message[..message.len() - rest.len() + value.len()];
    Ok(Field {
        number: tag >> 3,
        value,
        whole,
    })
}

fn varint(bytes: &[u8]) -> Result<(u64, &[u8]), Malformed> {
    let last = bytes
        .iter()
        .take(10)
        .position(|byte| byte & 0x80 == 0)
        .ok_or(TRUNCATED)?;
    let number = bytes[..=last]
        .iter()
        .rev()
        .fold(0, |n, byte| n << 7 | u64::from(byte & 0x7f));
    Ok((number, &bytes[last + 1..]))
}

/// The payload of the first field `number`; empty if there is none.
pub(crate) fn field(message: &[u8], number: u64) -> Result<&[u8], Malformed> {
    let found = fields(message).find(|field| field.as_ref().map_or(true, |f| f.number == number));
    Ok(found.transpose()?.map_or(&[], |field| field.value))
}

pub(crate) fn text(message: &[u8], number: u64) -> Result<&str, Malformed> {
    str::from_utf8(field(message, number)?)
        .map_err(|_| Malformed::Structure("a protobuf string is not UTF-8"))
}

pub(crate) fn number(message: &[u8], number: u64) -> Result<u64, Malformed> {
    match field(message, number)? {
        [] => Ok(0),
        bytes => Ok(varint(bytes)?.0),
    }
}

/// How many bytes a field with a number below 16 takes, whose payload has `length`.
pub(crate) fn field_size(length: usize) -> usize {
    let bits = length.max(1).ilog2() as usize + 1;
    1 + bits.div_ceil(7) + length
}

/// A message being written.
#[derive(Debug, Clone, Default)]
pub struct Message(Vec<u8>);

impl Message {
    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    /// The fields of `message`, but for those in `numbers`.
    pub(crate) fn without(message: &[u8], numbers: &[u64]) -> Result<Self, Malformed> {
        fields(message).try_fold(Self::default(), |kept, field| {
            let field = field?;
            Ok(if numbers.contains(&field.number) {
                kept
            } else {
                kept.raw(field.whole)
            })
        })
    }

    /// Adds a string, bytes or a nested message.
    #[must_use]
    pub fn bytes(self, number: u64, value: impl AsRef<[u8]>) -> Self {
        self.header(number, value.as_ref().len())
            .raw(value.as_ref())
    }

    /// Adds an integer or a boolean.
    #[must_use]
    pub fn number(self, number: u64, value: u64) -> Self {
        self.varint(number << 3).varint(value)
    }

    /// Adds a floating-point number.
    #[must_use]
    pub fn double(self, number: u64, value: f64) -> Self {
        self.varint(number << 3 | 1).raw(&value.to_le_bytes())
    }

    /// Adds what comes before `length` bytes of payload.
    pub(crate) fn header(self, number: u64, length: usize) -> Self {
        self.varint(number << 3 | 2).varint(length as u64)
    }

    pub(crate) fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn varint(mut self, mut value: u64) -> Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl From<Message> for bytes::Bytes {
    fn from(message: Message) -> Self {
        message.0.into()
    }
}

/// A message with the wrapping that says what type it is.
#[derive(Debug, Clone, Copy)]
pub struct Envelope<'a> {
    /// Such as `apps/v1`.
    pub api_version: &'a str,
    /// Such as `DeploymentList`.
    pub kind: &'a str,
    /// The object or list.
    pub message: &'a [u8],
}

impl<'a> Envelope<'a> {
    /// The server writes an empty content encoding and content type after the message.
    pub(crate) const TAIL: &'static [u8] = b"\x1a\x00\x22\x00";

    pub(crate) fn open(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let unknown = bytes
            .strip_prefix(MAGIC)
            .ok_or(Malformed::Structure("the protobuf envelope is missing"))?;
        // Without its message, a list that was cut short would read as an empty one.
        if !fields(unknown).any(|field| field.is_ok_and(|field| field.number == 2)) {
            return Err(TRUNCATED);
        }
        let type_meta = field(unknown, 1)?;
        Ok(Self {
            api_version: text(type_meta, 1)?,
            kind: text(type_meta, 2)?,
            message: field(unknown, 2)?,
        })
    }

    /// The bytes of a response body.
    pub fn seal(self) -> Message {
        Self::head(self.api_version, self.kind, self.message.len())
            .raw(self.message)
            .raw(Self::TAIL)
    }

    /// What comes before a message of `length` bytes.
    pub(crate) fn head(api_version: &str, kind: &str, length: usize) -> Message {
        let type_meta = Message::default().bytes(1, api_version).bytes(2, kind);
        Message::default()
            .raw(MAGIC)
            .bytes(1, type_meta)
            .header(2, length)
    }
}
