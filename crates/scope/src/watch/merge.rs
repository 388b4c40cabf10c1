//! Many upstream watches, each a *lane*, written as one.
//!
//! Within a lane, order is upstream's. Across lanes, a short hold puts events in version order,
//! which only spares clients a relist: a late event is still delivered, and recorded first.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use corral_api::{Revision, Status};

use super::{History, Positions, history::TrackId, ledger::Step, safeguard::Safeguard};

/// How long events wait for a lane that is not connected, as it may bring older ones.
const RECONNECT_HOLD: Duration = Duration::from_secs(1);
/// Past this many held bytes, events leave early.
const MAX_HELD_BYTES: usize = 4 << 20;

/// What a lane delivers.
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

#[derive(Debug)]
struct Lane {
    /// The highest version that has arrived.
    received: Revision,
    /// The highest version that has left the hold.
    cursor: Revision,
    /// The client may already have events up to here.
    doubt: Revision,
    connected: bool,
}

#[derive(Debug)]
struct Held<T> {
    lane: usize,
    revision: Revision,
    arrival: Arrival<T>,
}

/// One client's watch, over opaque events. Time is given as the age of the stream.
#[derive(Debug)]
pub struct WatchMerge<T> {
    track: TrackId,
    lanes: Vec<Lane>,
    disconnected: usize,
    window: Duration,
    /// By version, then by order of arrival.
    held: BTreeMap<(Revision, u64), Held<T>>,
    held_bytes: usize,
    /// When each held version arrived, oldest first.
    arrivals: VecDeque<(Duration, Revision)>,
    arrived: u64,
    /// Whatever is held up to this version has waited long enough.
    ripe: Revision,
    /// The highest version that the client has been given.
    sent: Revision,
    bookmark_arrived: bool,
    /// Whether it ended on an event that the client may or may not have.
    doubted: bool,
}

impl<T> WatchMerge<T> {
    /// A stream over `parts`, each not yet connected, for a client at `positions`.
    pub fn open(
        history: &mut History,
        selectors: &str,
        parts: &[String],
        positions: &Positions,
        window: Duration,
    ) -> Self {
        let starts: Vec<_> = parts
            .iter()
            .map(|part| (part.clone(), positions.interval(part)))
            .collect();
        let lanes = starts.iter().map(|(_, at)| Lane {
            received: at.lo,
            cursor: at.lo,
            doubt: at.hi,
            connected: false,
        });
        Self {
            lanes: lanes.collect(),
            track: history.open(selectors, starts),
            disconnected: parts.len(),
            window,
            held: BTreeMap::new(),
            held_bytes: 0,
            arrivals: VecDeque::new(),
            arrived: 0,
            ripe: Revision::default(),
            sent: positions.revision(),
            bookmark_arrived: false,
            doubted: false,
        }
    }

    /// Notes that a lane's upstream watch has opened or ended.
    pub fn set_connected(&mut self, lane: usize, connected: bool) {
        let was = std::mem::replace(&mut self.lanes[lane].connected, connected);
        self.disconnected = self.disconnected + usize::from(was) - usize::from(connected);
    }

    /// Takes what a lane delivered. 410 for an event that the client may or may not have.
    pub fn handle(
        &mut self,
        lane: usize,
        revision: Revision,
        arrival: Arrival<T>,
        now: Duration,
    ) -> Result<(), Status> {
        let state = &mut self.lanes[lane];
        if let Arrival::Event(_, size) = &arrival {
            if revision <= state.doubt && Safeguard::DoubtfulEventExpires.holds() {
                self.doubted = true;
                return Err(Status::expired(format!(
                    "too old resource version: the watch was cut while the event at {revision} was out of order; list again"
                )));
            }
            self.held_bytes += size;
        }
        // Queued by the lane's highest version, so that nothing overtakes within a lane.
        state.received = state.received.max(revision);
        if !Safeguard::CursorMovesOnRelease.holds() {
            state.cursor = state.received;
        }
        self.arrived += 1;
        self.held.insert(
            (state.received, self.arrived),
            Held {
                lane,
                revision,
                arrival,
            },
        );
        self.arrivals.push_back((now, state.received));
        Ok(())
    }

    /// When [`poll`](Self::poll) will next have something, if nothing else arrives.
    pub fn deadline(&self) -> Option<Duration> {
        let hold = match (self.lanes.len(), self.disconnected) {
            (1, _) => Duration::ZERO,
            (_, 0) => self.window,
            _ => self.window.max(RECONNECT_HOLD),
        };
        self.arrivals
            .front()
            .map(|(arrived, _)| arrived.saturating_add(hold))
    }

    /// The next thing to write, already recorded in `history`. 410 once the scope has changed.
    pub fn poll(
        &mut self,
        history: &mut History,
        now: Duration,
    ) -> Result<Option<Output<T>>, Status> {
        history.check_track(&self.track)?;
        while self.deadline().is_some_and(|deadline| deadline <= now)
            && let Some((_, revision)) = self.arrivals.pop_front()
        {
            self.ripe = self.ripe.max(revision);
        }
        while let Some(first) = self.held.first_entry()
            && (first.key().0 <= self.ripe || self.held_bytes > MAX_HELD_BYTES)
        {
            let held = first.remove();
            if let Some(event) = self.release(history, held) {
                return Ok(Some(Output::Event(event)));
            }
        }
        Ok(self.bookmark(history).map(Output::Bookmark))
    }

    /// Ends the stream. Its record stays, for the client to resume from.
    pub fn close(&self, history: &mut History) {
        if self.doubted {
            // The client lists next. At a version that the ledger knows, it would meet the same doubt.
            history.fence_ledger(&self.track);
        }
        history.close(&self.track);
    }

    fn release(
        &mut self,
        history: &mut History,
        Held {
            lane,
            revision,
            arrival,
        }: Held<T>,
    ) -> Option<T> {
        let cursor = &mut self.lanes[lane].cursor;
        *cursor = revision.max(*cursor);
        let handed_out = matches!(arrival, Arrival::Event(..));
        // With one lane, a version stands for exactly the state at it, and needs no record.
        if self.lanes.len() > 1 {
            history.record(
                &self.track,
                Step {
                    revision,
                    lane: lane as u32,
                    handed_out,
                },
            );
        }
        self.bookmark_arrived |= matches!(arrival, Arrival::Bookmark);
        let Arrival::Event(event, size) = arrival else {
            return None;
        };
        history.hand_out(revision);
        self.held_bytes -= size;
        self.sent = self.sent.max(revision);
        Some(event)
    }

    /// A version at which the client has exactly the state, if a bookmark has brought a new one.
    fn bookmark(&mut self, history: &mut History) -> Option<Revision> {
        if !std::mem::take(&mut self.bookmark_arrived) {
            return None;
        }
        let cursors = self.lanes.iter().map(|lane| lane.cursor);
        let at = if Safeguard::BookmarkAtLowestCursor.holds() {
            cursors.min()
        } else {
            cursors.max()
        }?;
        if (at < self.sent && Safeguard::BookmarkCoversWhatWasSent.holds())
            || (self.lanes.iter().any(|lane| at < lane.doubt)
                && Safeguard::BookmarkCoversInheritedDoubt.holds())
        {
            return None;
        }
        self.sent = self.sent.max(at);
        history.hand_out(at);
        Some(at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: Duration = Duration::from_millis(20);

    fn stream(lanes: usize) -> (History, WatchMerge<u64>) {
        let mut history = History::default();
        let parts: Vec<_> = (0..lanes).map(|n| n.to_string()).collect();
        let mut merge = WatchMerge::open(
            &mut history,
            "",
            &parts,
            &Positions::at(Revision(1)),
            WINDOW,
        );
        (0..lanes).for_each(|lane| merge.set_connected(lane, true));
        (history, merge)
    }

    fn arrive(merge: &mut WatchMerge<u64>, lane: usize, revision: u64, size: usize) {
        merge
            .handle(
                lane,
                Revision(revision),
                Arrival::Event(revision, size),
                Duration::ZERO,
            )
            .unwrap();
    }

    fn drain(
        history: &mut History,
        merge: &mut WatchMerge<u64>,
        now: Duration,
    ) -> Vec<Output<u64>> {
        std::iter::from_fn(|| merge.poll(history, now).unwrap()).collect()
    }

    #[test]
    fn events_leave_in_version_order_after_the_window_and_late_ones_still_leave() {
        let (mut history, mut merge) = stream(2);
        arrive(&mut merge, 0, 9, 1);
        arrive(&mut merge, 1, 5, 1);
        assert_eq!(drain(&mut history, &mut merge, WINDOW / 2), []);
        assert_eq!(
            drain(&mut history, &mut merge, WINDOW),
            [5, 9].map(Output::Event)
        );
        arrive(&mut merge, 1, 7, 1);
        assert_eq!(
            drain(&mut history, &mut merge, Duration::ZERO),
            [Output::Event(7)]
        );
    }

    #[test]
    fn once_a_doubt_has_ended_a_watch_no_list_may_use_the_versions_around_it() {
        let (mut history, mut merge) = stream(2);
        for (lane, revision) in [(0, 10), (1, 9)] {
            arrive(&mut merge, lane, revision, 1);
            drain(&mut history, &mut merge, WINDOW);
        }
        merge.close(&mut history);
        let positions = history.resume("", Revision(9)).unwrap();
        let parts = ["0", "1"].map(String::from);
        let mut resumed = WatchMerge::open(&mut history, "", &parts, &positions, WINDOW);
        let again = resumed.handle(0, Revision(10), Arrival::Event(10, 1), Duration::ZERO);
        assert_eq!(again.unwrap_err().code, 410);
        resumed.close(&mut history);
        assert_eq!(
            [9, 10, 11].map(|n| history.is_fenced("", Revision(n))),
            [true, true, false]
        );
    }

    #[test]
    fn the_hold_is_none_for_one_lane_and_longer_while_one_reconnects() {
        let (_, mut alone) = stream(1);
        arrive(&mut alone, 0, 2, 1);
        assert_eq!(alone.deadline(), Some(Duration::ZERO));
        let (_, mut merge) = stream(2);
        arrive(&mut merge, 0, 2, 1);
        merge.set_connected(1, false);
        assert_eq!(merge.deadline(), Some(RECONNECT_HOLD));
    }

    #[test]
    fn the_hold_does_not_grow_past_its_bound() {
        let (mut history, mut merge) = stream(2);
        arrive(&mut merge, 0, 2, MAX_HELD_BYTES);
        arrive(&mut merge, 0, 3, 1);
        assert_eq!(
            drain(&mut history, &mut merge, Duration::ZERO),
            [Output::Event(2)]
        );
    }
}
