//! Writes a list a few items at a time. However they are batched, the bytes are the same, and
//! until the last of them no decoder can take what was written for a whole list.

use bytes::Bytes;

use crate::protobuf::Message;

/// What goes before each item.
#[derive(Debug)]
pub(crate) enum Joint {
    /// These bytes, except before the first.
    Separator(Vec<u8>),
    /// The tag and length of a protobuf field.
    Field,
}

/// The body of one list. See [`Page::writer`](crate::Page::writer).
#[derive(Debug)]
pub struct ListWriter {
    /// What comes before the first item, until that is written.
    head: Option<Vec<u8>>,
    joint: Joint,
    tail: Vec<u8>,
}

impl ListWriter {
    /// More than a joint usually takes.
    const JOINT_BYTES: usize = 8;

    pub(crate) fn new(head: Vec<u8>, joint: Joint, tail: Vec<u8>) -> Self {
        Self {
            head: Some(head),
            joint,
            tail,
        }
    }

    /// The next bytes of the body, which hold `items`.
    pub fn write(&mut self, items: &[Bytes]) -> Bytes {
        self.join(items).into()
    }

    /// The last bytes of the body, which hold `items`.
    pub fn finish(mut self, items: &[Bytes]) -> Bytes {
        let written = self.join(items);
        let head = self.head.unwrap_or_default();
        written.raw(&head).raw(&self.tail).into()
    }

    fn join(&mut self, items: &[Bytes]) -> Message {
        let ends = self.head.as_ref().map_or(0, Vec::len) + self.tail.len();
        let sizes = items.iter().map(|item| item.len() + Self::JOINT_BYTES);
        let mut out = Message::with_capacity(ends + sizes.sum::<usize>());
        for item in items {
            out = match (self.head.take(), &self.joint) {
                (Some(head), Joint::Separator(_)) => out.raw(&head).raw(item),
                (None, Joint::Separator(separator)) => out.raw(separator).raw(item),
                (head, Joint::Field) => out.raw(&head.unwrap_or_default()).bytes(2, item),
            };
        }
        out
    }
}
