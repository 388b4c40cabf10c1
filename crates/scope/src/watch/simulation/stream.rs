//! One watch request, which lives on for a while after its client has gone.

use std::{collections::VecDeque, time::Duration};

use corral_api::Revision;
use fastrand::Rng;

use super::store::{Event, Store};
use crate::watch::{Arrival, History, Output, WatchMerge};

pub(super) struct Stream {
    /// The history that it records in, and the client that opened it.
    pub(super) between: (usize, usize),
    /// That client, until it is cut off.
    pub(super) client: Option<usize>,
    pub(super) resumed: bool,
    pub(super) merge: WatchMerge<Event>,
    /// Each lane's namespace, and the version up to which upstream has sent.
    pub(super) lanes: Vec<(usize, Revision)>,
    /// Written and not yet read; `None` is the 410 that ends it.
    pub(super) wire: VecDeque<Option<Output<Event>>>,
    pub(super) ended: bool,
}

impl Stream {
    /// Delivers the lane's next event, or a bookmark. False once the lane is up to date.
    pub(super) fn feed(
        &mut self,
        lane: usize,
        store: &Store,
        rng: &mut Rng,
        now: Duration,
    ) -> bool {
        let (namespace, sent) = &mut self.lanes[lane];
        let next = store.after(*namespace, *sent);
        let quiet_until = next.map_or(store.revision, |next| Revision(next.0 - 1));
        let (revision, arrival) = match next {
            _ if quiet_until > *sent && rng.u8(..3) == 0 => (quiet_until, Arrival::Bookmark),
            Some(revision) => (
                revision,
                Arrival::Event(
                    Event {
                        namespace: *namespace,
                        revision,
                    },
                    1,
                ),
            ),
            None => return false,
        };
        *sent = revision;
        if !self.ended && self.merge.handle(lane, revision, arrival, now).is_err() {
            self.end();
        }
        true
    }

    /// Puts what is ripe on the wire, and returns its versions.
    pub(super) fn write(&mut self, history: &mut History, now: Duration) -> Vec<Revision> {
        let mut written = Vec::new();
        while !self.ended {
            match self.merge.poll(history, now) {
                Ok(Some(output)) => {
                    written.push(match &output {
                        Output::Event(event) => event.revision,
                        Output::Bookmark(revision) => *revision,
                    });
                    self.wire.push_back(Some(output));
                }
                Ok(None) => break,
                Err(_) => self.end(),
            }
        }
        written
    }

    fn end(&mut self) {
        self.ended = true;
        self.wire.push_back(None);
    }
}
