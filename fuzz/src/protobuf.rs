//! Lists and watch frames in protobuf agree with prost, and one that is cut short is never read
//! as a shorter one.

use bytes::Bytes;
use corral_api::{Encoding::Protobuf, Revision};
use corral_wire::{Event, EventType, Page, owners};
use prost::Message;

use crate::frames::{check_answers, check_forwarding, check_merging, frames};

/// Every field that we read is a string or a message with one of these numbers.
#[derive(Clone, PartialEq, Message)]
struct Fields {
    #[prost(bytes = "vec", repeated, tag = "1")]
    one: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = "2")]
    two: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = "3")]
    three: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = "6")]
    six: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = "13")]
    thirteen: Vec<Vec<u8>>,
}

/// The input is the body of a list, a watch, an object or a review.
pub fn check(input: &[u8]) {
    let body = Bytes::copy_from_slice(input);
    if let Ok(page) = Page::parse(Protobuf, &body) {
        check_merging(Protobuf, &page);
        check_list(&page, input);
        for end in [body.len() / 2, body.len().saturating_sub(5)] {
            if let Ok(cut) = Page::parse(Protobuf, &body.slice(..end)) {
                assert_eq!(cut.items, page.items);
            }
        }
    }
    if let Ok(page) = Page::of_object(Protobuf, &body) {
        check_merging(Protobuf, &page);
    }
    for frame in frames(Protobuf, &body) {
        let (length, message) = frame.split_first_chunk().unwrap();
        assert_eq!(u32::from_be_bytes(*length) as usize, message.len());
        if let Ok(event) = Event::parse(Protobuf, frame.clone()) {
            check_forwarding(Protobuf, &event);
            check_event(&event, message);
        }
    }
    check_answers(Protobuf, input);
    let metadata = unseal(input).and_then(|object| nested(&object.one));
    if let (Ok(found), Some(metadata)) = (owners::set_by(input), metadata) {
        assert_eq!(found.unwrap_or_default().len(), metadata.thirteen.len());
    }
}

/// `None` if the field is repeated, which no encoder does to a single one.
fn single(field: &[Vec<u8>]) -> Option<&[u8]> {
    (field.len() < 2).then(|| field.first().map_or(&[][..], Vec::as_slice))
}

fn nested(field: &[Vec<u8>]) -> Option<Fields> {
    Fields::decode(single(field)?).ok()
}

fn unseal(body: &[u8]) -> Option<Fields> {
    nested(&Fields::decode(body.strip_prefix(b"k8s\0")?).ok()?.two)
}

fn home(metadata: &Fields) -> Option<&[u8]> {
    let (name, namespace) = (single(&metadata.one)?, single(&metadata.three)?);
    Some(if namespace.is_empty() {
        name
    } else {
        namespace
    })
}

fn check_list(page: &Page, body: &[u8]) -> Option<()> {
    let list = unseal(body)?;
    assert_eq!(page.items, list.two);
    let metadata = nested(&list.one)?;
    assert_eq!(page.version.as_bytes(), single(&metadata.two)?);
    let token = page.continue_token.as_deref().unwrap_or_default();
    assert_eq!(token.as_bytes(), single(&metadata.three)?);
    for item in &page.items {
        let meta = page.shape.meta(item).ok()?;
        let metadata = nested(&Fields::decode(&item[..]).ok()?.one)?;
        assert_eq!(meta.home().as_bytes(), home(&metadata)?);
    }
    Some(())
}

fn check_event(event: &Event, message: &[u8]) -> Option<()> {
    let whole = Fields::decode(message).ok()?;
    let kind = single(&whole.one)?;
    assert_eq!(matches!(event.kind, EventType::Error(_)), kind == b"ERROR");
    assert_eq!(event.kind == EventType::Bookmark, kind == b"BOOKMARK");
    if kind != b"ERROR" {
        let metadata = nested(&unseal(single(&nested(&whole.two)?.one)?)?.one)?;
        assert_eq!(event.home.as_bytes(), home(&metadata)?);
        let version = str::from_utf8(single(&metadata.six)?).unwrap();
        assert_eq!(event.revision, Revision::parse(version));
    }
    Some(())
}
