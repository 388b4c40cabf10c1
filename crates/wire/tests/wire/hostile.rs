use bytes::Bytes;
use corral_api::Encoding;
use corral_wire::{Event, Framer, Page};
use proptest::prelude::*;

use crate::oracle::{Style, things};

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_list_cut_inside_its_items_is_an_error_and_never_a_shorter_list(style in Style::any(), things in things(), at: prop::sample::Index) {
        let body = style.list(&things, "1", "", None);
        if let Ok(page) = Page::parse(style.encoding(), &body.slice(..at.index(body.len()))) {
            prop_assert_eq!(page.items.len(), things.len());
        }
    }

    #[test]
    fn a_damaged_byte_never_panics_or_is_quoted(style in Style::any(), mut things in things(), at: prop::sample::Index, byte: u8) {
        things.iter_mut().for_each(|thing| thing.payload = "hunter2".into());
        let damaged = |bytes: Bytes| {
            let mut bytes = bytes.to_vec();
            *at.get_mut(&mut bytes) = byte;
            Bytes::from(bytes)
        };
        let list = Page::parse(style.encoding(), &damaged(style.list(&things, "1", "", None))).map(|page| drop(page.encode()));
        let events = things.iter().map(|thing| Event::parse(style.encoding(), damaged(style.frame("ADDED", thing))).map(drop));
        for error in events.chain([list]).filter_map(Result::err) {
            prop_assert!(!error.to_string().contains("hunter"));
        }
    }
}

#[test]
fn an_endless_frame_is_refused_before_it_is_buffered() {
    assert!(
        Framer::new(Encoding::Protobuf)
            .next(&mut Bytes::from_static(&[0xff; 4]))
            .is_err()
    );
}
