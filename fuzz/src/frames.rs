//! What holds of lists and watches in both encodings.

use bytes::Bytes;
use corral_api::{Encoding, Revision};
use corral_wire::review::Review;
use corral_wire::{Event, EventType, EventWriter, Framer, Page, status};

/// The whole frames of `body`, which are the same wherever the network cuts it.
pub(crate) fn frames(encoding: Encoding, body: &Bytes) -> Vec<Bytes> {
    let in_chunks = |size: usize| {
        let (mut framer, mut frames) = (Framer::new(encoding), Vec::new());
        for chunk in body.chunks(size) {
            let mut chunk = body.slice_ref(chunk);
            while !chunk.is_empty() {
                match framer.next(&mut chunk) {
                    Ok(frame) => frames.extend(frame),
                    Err(_) => return frames,
                }
            }
        }
        frames
    };
    let whole = in_chunks(usize::MAX);
    assert_eq!(whole, in_chunks(1 + body.len() % 23));
    assert!(body.starts_with(&whole.concat()));
    whole
}

/// A forwarded event, and a bookmark made in its shape, say to a client what they said to us.
pub(crate) fn check_forwarding(encoding: Encoding, event: &Event) {
    let mut writer = EventWriter::new(None, false);
    if matches!(event.kind, EventType::Error(_)) || writer.learn(event).is_err() {
        return;
    }
    let read = |frame: Bytes| {
        assert_eq!(frames(encoding, &frame), std::slice::from_ref(&frame));
        Event::parse(encoding, frame).unwrap()
    };
    if let Ok(frame) = writer.forward(event.clone()) {
        let again = read(frame);
        assert_eq!((&again.kind, again.revision), (&event.kind, event.revision));
        assert!(event.kind != EventType::Change || again.home == event.home);
    }
    if let Ok(frame) = writer.bookmark(Revision(7), true) {
        let bookmark = read(frame);
        assert_eq!(bookmark.kind, EventType::Bookmark);
        assert_eq!(bookmark.revision, Some(Revision(7)));
    }
}

/// A list merged with itself holds each item twice, byte for byte, written whole or in batches.
pub(crate) fn check_merging(encoding: Encoding, page: &Page) {
    let mut merged = page.clone();
    merged.append(page.clone()).unwrap();
    let read = Page::parse(encoding, &merged.encode()).unwrap();
    assert_eq!(read.items, [&page.items[..], &page.items[..]].concat());
    let mut writer = merged.writer();
    let (first, rest) = merged.items.split_at(merged.items.len().min(1));
    let start = writer.write(first);
    assert_eq!([start, writer.finish(rest)].concat(), merged.encode());
    assert_eq!(read.shape, page.shape);
    assert_eq!(read.version, page.version);
    assert_eq!(read.continue_token, page.continue_token);
}

/// A status reads back as it is written, and a review keeps its question when we amend it.
pub(crate) fn check_answers(encoding: Encoding, body: &[u8]) {
    if let Ok(read) = status::parse(encoding, body) {
        let event = Event::parse(encoding, status::event(encoding, &read)).unwrap();
        assert_eq!(event.kind, EventType::Error(read));
    }
    let review = Review { encoding, body };
    let amended = [review.with_answer(true, "why"), review.with_rules(&[])];
    if let Ok(question) = review.question() {
        for body in amended.iter().flatten() {
            assert_eq!(Review { encoding, body }.question().as_ref(), Ok(&question));
        }
    }
}
