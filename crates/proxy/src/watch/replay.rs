//! Lists one shard, and makes an event of each object, for a stream that the shard joins or leaves.

use corral_api::{Encoding, Freshness, Revision, Status};
use corral_scope::{Delivered, Replay, comes_with_namespace};
use corral_wire::{Event, EventWriter, Malformed, Page, Shape};

use super::upstream::UpstreamWatches;
use crate::failure::Failure;

/// The objects of one shard at one revision.
#[derive(Default)]
pub(super) struct Replayed {
    pub(super) revision: Revision,
    pub(super) events: Vec<Replay<Event>>,
    pub(super) delivered: Delivered,
    /// The shape of the events, if the list showed it.
    pub(super) shape: Option<Shape>,
}

/// An event of type `kind` for each object of `shard`.
pub(super) async fn list(
    source: &UpstreamWatches,
    shard: &str,
    freshness: Freshness,
    (kind, encoding): (&str, Encoding),
) -> Result<Replayed, Failure> {
    let (read, mut replayed) = (&source.read, Replayed::default());
    let take = |mut page: Page| -> Result<(), Status> {
        if page.shape.encoding != encoding {
            return Err(Malformed::Structure("the shards of one watch differ in encoding").into());
        }
        replayed.revision = Revision::parse(&page.version).ok_or(Malformed::Structure(
            "a list has no numeric resourceVersion",
        ))?;
        read.correct_kind(&mut page.shape);
        let mut writer = EventWriter::new(Some(page.shape.clone()), false);
        for item in &page.items {
            let frame = read.caller.quota.streams.hold(writer.item(kind, item)?)?;
            let event = Event::parse(encoding, frame)?;
            let (revision, size) = (event.revision.unwrap_or_default(), event.size());
            if !comes_with_namespace(&read.target.resource, &page.shape.meta(item)?.name) {
                replayed.delivered.add(revision);
            }
            replayed.events.push(Replay {
                event,
                revision,
                size,
            });
        }
        // An empty Table may be one that we made, without the server's columns.
        if !(page.items.is_empty() && page.shape.is_table()) {
            replayed.shape = Some(page.shape);
        }
        Ok(())
    };
    read.fetch_pages((&source.layout, shard), freshness, take)
        .await?;
    Ok(replayed)
}
