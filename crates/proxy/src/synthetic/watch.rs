//! One client's watch of a journal.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use corral_api::{Revision, Status, WatchOptions, WatchStart};
use corral_scope::derived::{ChangeKind, Entry, Journal};
use corral_wire::{EventWriter, status};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use super::{crds::Feed, rendering::Rendering};

/// As the server's; some clients take a silent watch for a dead one.
const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Watch {
    rendering: Rendering,
    options: WatchOptions,
    writer: EventWriter,
    frames: mpsc::Sender<Bytes>,
}

impl Watch {
    pub(super) fn new(
        rendering: Rendering,
        options: WatchOptions,
    ) -> (Self, mpsc::Receiver<Bytes>) {
        // One definition can be a megabyte.
        let (frames, receiver) = mpsc::channel(2);
        let watch = Self {
            writer: rendering.writer(),
            rendering,
            options,
            frames,
        };
        (watch, receiver)
    }

    /// Runs until the client goes or its deadline comes. With no `feed`, the journal never changes.
    pub(super) async fn serve(mut self, journal: Arc<Journal>, feed: Option<Feed>) {
        let frames = self.frames.clone();
        let limit = self.options.timeout.unwrap_or(Duration::MAX);
        let outcome = tokio::select! {
            outcome = timeout(limit, self.follow(journal, feed)) => outcome,
            () = frames.closed() => return,
        };
        if let Ok(Err(failure)) = outcome {
            self.send(status::event(self.rendering.encoding(), &failure))
                .await;
        }
    }

    async fn follow(
        &mut self,
        mut journal: Arc<Journal>,
        mut feed: Option<Feed>,
    ) -> Result<(), Status> {
        let mut cursor = self.begin(&journal).await?;
        let mut bookmark_due = Instant::now() + BOOKMARK_INTERVAL;
        loop {
            for change in journal.since(cursor)? {
                self.event(change.kind, &change.entry).await?;
            }
            cursor = journal.head();
            if Instant::now() >= bookmark_due {
                bookmark_due = Instant::now() + BOOKMARK_INTERVAL;
                self.bookmark(cursor, false).await?;
            }
            let Some(feed) = &mut feed else {
                sleep_until(bookmark_due).await;
                continue;
            };
            // Some clients die of any ERROR event but 410. After a plain end they all come back,
            // and that request gets the failure as its status.
            match feed.next().await {
                Some(next) => journal = next,
                None => return Ok(()),
            }
        }
    }

    /// Sends what comes before the changes, and returns the revision that they follow.
    async fn begin(&mut self, journal: &Journal) -> Result<Revision, Status> {
        let (freshness, marks_end) = match self.options.start {
            WatchStart::After(revision) => return Ok(revision),
            WatchStart::Now => return Ok(journal.head()),
            WatchStart::Existing(freshness) => (freshness, false),
            WatchStart::StreamingList(freshness) => (freshness, true),
        };
        // In this order, a client that resumes from any of them misses none of the rest.
        let mut entries: Vec<_> = journal.read(freshness)?.collect();
        entries.sort_by_key(|entry| entry.revision());
        for entry in entries {
            self.event(ChangeKind::Added, entry).await?;
        }
        if marks_end {
            self.bookmark(journal.head(), true).await?;
        }
        Ok(journal.head())
    }

    async fn event(&mut self, kind: ChangeKind, entry: &Entry) -> Result<(), Status> {
        if self.rendering.selects(entry) {
            let kind = match kind {
                ChangeKind::Added => "ADDED",
                ChangeKind::Modified => "MODIFIED",
                ChangeKind::Deleted => "DELETED",
            };
            let frame = self.writer.item(kind, &self.rendering.event_item(entry)?)?;
            self.send(frame).await;
        }
        Ok(())
    }

    async fn bookmark(
        &mut self,
        revision: Revision,
        ends_initial_events: bool,
    ) -> Result<(), Status> {
        if self.options.bookmarks {
            let frame = self.writer.bookmark(revision, ends_initial_events)?;
            self.send(frame).await;
        }
        Ok(())
    }

    async fn send(&self, frame: Bytes) {
        // Fails only once the client has gone, which `serve` notices.
        let _ = self.frames.send(frame).await;
    }
}
