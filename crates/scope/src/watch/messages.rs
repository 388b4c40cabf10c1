//! What goes into a [merge](super::WatchMerge), what comes out, and what it asks of its driver.

use corral_api::Revision;

/// What an upstream watch delivers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Arrival<T> {
    /// An event for the client, and its size in bytes.
    Event(T, usize),
    /// An event that is not for the client.
    Filtered,
    /// A bookmark.
    Bookmark,
}

/// What to write to the client.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Output<T> {
    /// An event, as it arrived.
    Event(T),
    /// A bookmark, for a client that asked for them.
    Bookmark(Revision),
}

/// An event that we make from a listed object, because its shard joins or leaves.
#[derive(Debug, Clone)]
pub struct Replay<T> {
    /// The `ADDED` or `DELETED` event.
    pub event: T,
    /// The object's own version.
    pub revision: Revision,
    /// The event's size in bytes.
    pub size: usize,
}

/// What a stream must do to follow its view.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reshape {
    /// List this shard at the latest revision, and give the result to [`join`](super::WatchMerge::join)
    /// with this generation.
    Join(String, u64),
    /// List this shard at exactly this revision, and give the result to [`leave`](super::WatchMerge::leave).
    Leave(String, Revision),
    /// Close this shard's upstream watch.
    Suspend(String),
    /// Open this shard's upstream watch again, under this number and from this revision.
    Resume(String, usize, Revision),
}

impl Reshape {
    /// The shard that it is about.
    pub fn shard(&self) -> &str {
        let (Self::Join(shard, _)
        | Self::Leave(shard, _)
        | Self::Suspend(shard)
        | Self::Resume(shard, ..)) = self;
        shard
    }
}
