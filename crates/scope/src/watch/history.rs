//! What one identity has been told about one resource, and so which versions it may resume from.
//!
//! Shards join and leave while streams stay open. A change that no stream can follow starts a new
//! [`Epoch`]: older streams end, and every version handed out so far goes behind the fence, where
//! resuming is answered with 410.

use std::collections::HashMap;

use corral_api::{Revision, Status};

use super::{
    ledger::{Interval, Ledger, Positions, Step},
    members::{Change, Inclusion, Members, Membership},
    safeguard::Safeguard,
};

/// Steps kept for each set of selectors: this many, and [`STEPS_PER_SHARD`] for each shard.
const STEPS: usize = 16_384;
const STEPS_PER_SHARD: usize = 16;
/// How many sets of selectors keep their ledger while nobody watches them.
const IDLE_LEDGERS: usize = 64;

/// A span of time through which streams stay open, and the state of the shards at one moment in it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Epoch {
    number: u64,
    generation: u64,
}

/// Names one stream's record.
#[derive(Debug)]
pub(super) struct TrackId {
    epoch: Epoch,
    selectors: String,
    number: u64,
}

/// The fence, the ledgers and the membership of one view.
///
/// Invariants, for a version that is not fenced:
/// - A client that holds it has exactly the shards that are shown now and that joined before the
///   version was handed out. A departure therefore fences every earlier version.
/// - Its ledger entry, or the lack of one, says what that client has of each of those shards.
#[derive(Debug, Default)]
pub struct History {
    epoch: u64,
    fence: Revision,
    high: Revision,
    /// The fence of selectors that have no ledger, as theirs may have been dropped.
    floor: Revision,
    /// Versions below this one may come from a process of which nothing is known.
    unvouched_below: Revision,
    /// Versions above `high` and up to this one were handed out before the store was restored.
    abandoned: Revision,
    pub(super) members: Members,
    ledgers: HashMap<String, Ledger>,
    tracks_opened: u64,
    /// Stands in for [`STEPS`], so that the simulation can force evictions.
    pub(super) steps: Option<usize>,
}

impl History {
    /// A history that refuses every version until it can [vouch](Self::vouch_from) for it.
    pub fn unvouched() -> Self {
        let mut history = Self::default();
        if Safeguard::UnvouchedVersionsExpire.holds() {
            history.unvouched_below = Revision(u64::MAX);
        }
        history
    }

    /// Notes that the store was at `revision` at some time after this process started, so that no
    /// earlier process can have handed out a later version.
    pub fn vouch_from(&mut self, revision: Revision) {
        self.unvouched_below = self.unvouched_below.min(revision);
    }

    /// Whether `revision` is known not to be older than this process.
    pub fn vouches_for(&self, revision: Revision) -> bool {
        revision >= self.unvouched_below
    }

    /// Refuses versions up to `fence`, which an earlier history may have handed out.
    pub fn inherit(&mut self, fence: Revision) {
        if Safeguard::FenceAfterRestart.holds() {
            self.fence = self.fence.max(fence);
            self.hand_out(fence);
        }
    }

    /// The current epoch.
    pub fn epoch(&self) -> Epoch {
        Epoch {
            number: self.epoch,
            generation: self.generation(),
        }
    }

    /// How many times a shard has joined, left, been suspended or returned.
    pub fn generation(&self) -> u64 {
        self.members.generation
    }

    /// The highest version that a client may hold: the fence for whatever replaces this history.
    pub fn high(&self) -> Revision {
        self.high
    }

    /// The bytes that it holds, or may come to hold through the streams that are open.
    pub fn footprint(&self) -> usize {
        let ledgers = self.ledgers.iter().map(|(selectors, ledger)| {
            let steps = if ledger.may_grow() {
                self.capacity()
            } else {
                ledger.weight()
            };
            selectors.len() + steps * size_of::<Step>()
        });
        ledgers.sum::<usize>() + STEPS_PER_SHARD * self.members.shards.len() * size_of::<Step>()
    }

    fn capacity(&self) -> usize {
        self.steps.unwrap_or(STEPS) + STEPS_PER_SHARD * self.members.shards.len()
    }

    /// Whether `shard` is in what the caller has been shown; `None` if it is not in the view.
    pub fn inclusion(&self, shard: &str) -> Option<Inclusion> {
        Some(self.members.shards.get(shard)?.inclusion)
    }

    /// The shards that have this `inclusion`.
    pub fn shards(&self, inclusion: Inclusion) -> impl Iterator<Item = &String> {
        let shards = self.members.shards.iter();
        shards.filter_map(move |(name, member)| (member.inclusion == inclusion).then_some(name))
    }

    /// The shards that a client at `revision` lacks, each with the generation in which it joined.
    pub fn joined_after(&self, revision: Revision) -> impl Iterator<Item = (String, u64)> {
        (self.members.holdings(|one| one.joined_after(revision))).into_iter()
    }

    /// Takes in the scope as it is now, and returns what that changed within the epoch.
    pub fn align(&mut self, membership: Membership) -> Vec<(String, Change)> {
        let Some(changes) = self.members.align(membership, self.high) else {
            self.start_epoch();
            return Vec::new();
        };
        if changes.iter().any(|(_, change)| *change == Change::Left) {
            self.fence_all();
        }
        changes
    }

    /// Takes what a read or an access review found of `shard`, and returns what that changed.
    pub fn observe(&mut self, shard: &str, found: Inclusion) -> Option<Change> {
        let change = self.members.observe(shard, found, self.high);
        if change == Some(Change::Left) {
            self.fence_all();
        }
        change
    }

    /// Whether a watch from `revision` would be refused. A list should not be at such a version.
    pub fn is_fenced(&self, selectors: &str, revision: Revision) -> bool {
        let fence = self
            .ledgers
            .get(selectors)
            .map_or(self.floor, |ledger| ledger.fence)
            .max(self.fence);
        revision < fence
            || (revision == fence && Safeguard::FenceRefusesItsOwnRevision.holds())
            || !self.vouches_for(revision)
            || (self.high < revision && revision <= self.abandoned)
    }

    /// Notes, before it is sent, that a client gets every shard's state at exactly `revision`.
    pub fn hand_out_list(&mut self, revision: Revision) {
        self.hand_out(revision);
        if Some(revision) <= self.members.changed_at && Safeguard::OldListIsFenced.holds() {
            // Another client may hold the same version with other shards.
            self.fence = self.fence.max(revision);
        }
    }

    /// Fences the versions from before the last join. A watch that starts with existing objects
    /// hands out their old versions to a client that has every shard.
    pub fn forget_joins(&mut self) {
        self.fence = self.fence.max(self.members.changed_at.unwrap_or_default());
    }

    /// Starts afresh on a store that was restored from a backup, and is now at `revision`.
    pub fn rewind(&mut self, revision: Revision) {
        let mut members = std::mem::take(&mut self.members);
        members.forget_versions();
        *self = Self {
            epoch: self.epoch + 1,
            members,
            unvouched_below: revision,
            abandoned: self.abandoned.max(self.high),
            tracks_opened: self.tracks_opened,
            ..Self::default()
        };
    }

    pub(crate) fn forget_abandoned(&mut self) {
        self.abandoned = Revision::default();
    }

    /// Notes, before it is sent, that a client gets the version `revision`.
    pub fn hand_out(&mut self, revision: Revision) {
        self.high = self.high.max(revision);
    }

    /// What a client that resumes from `revision` has, or 410.
    pub fn resume(&self, selectors: &str, revision: Revision) -> Result<Positions, Status> {
        if self.is_fenced(selectors, revision) {
            return Err(Status::expired(format!(
                "too old resource version: {revision} is from before a restart or a change of scope, or has been forgotten; list again"
            )));
        }
        let holdings = self.members.holdings(|one| !one.joined_after(revision));
        let mut positions = Positions::new(revision, holdings);
        if let Some(ledger) = self.ledgers.get(selectors) {
            ledger.lookup(&mut positions);
        }
        Ok(positions)
    }

    /// What a client has that was just sent a list at `revision`.
    pub fn after_list(&self, revision: Revision) -> Positions {
        Positions::new(revision, self.members.holdings(|_| true))
    }

    /// 410 if the streams of `epoch` have had to end.
    pub fn check(&self, epoch: Epoch) -> Result<(), Status> {
        if epoch.number == self.epoch {
            Ok(())
        } else {
            Err(Status::expired("the scope changed; list again"))
        }
    }

    pub(super) fn open(&mut self, selectors: &str, upstreams: Vec<(String, Interval)>) -> TrackId {
        self.tracks_opened += 1;
        let ledger = self
            .ledgers
            .entry(selectors.to_owned())
            .or_insert_with(|| Ledger::behind(self.floor));
        ledger.open(self.tracks_opened, upstreams);
        TrackId {
            epoch: self.epoch(),
            selectors: selectors.to_owned(),
            number: self.tracks_opened,
        }
    }

    /// Ends `track`, and goes on with one of other upstream watches.
    pub(super) fn reopen(&mut self, track: &mut TrackId, upstreams: Vec<(String, Interval)>) {
        let next = self.open(&track.selectors, upstreams);
        self.close(&std::mem::replace(track, next));
    }

    pub(super) fn check_track(&self, track: &TrackId) -> Result<(), Status> {
        self.check(track.epoch)
    }

    pub(super) fn record(&mut self, track: &TrackId, step: Step) {
        if step.handed_out {
            self.hand_out(step.revision);
        }
        let capacity = self.capacity();
        if let Some(ledger) = self.ledgers.get_mut(&track.selectors) {
            ledger.record(track.number, step, capacity);
        }
    }

    /// Hands out a version that the ledger cannot explain, so that no watch may resume from it.
    pub(super) fn hand_out_fenced(&mut self, track: &TrackId, revision: Revision) {
        self.hand_out(revision);
        if let Some(ledger) = self.ledgers.get_mut(&track.selectors) {
            ledger.fence = ledger.fence.max(revision);
            ledger.high = ledger.high.max(revision);
        }
    }

    /// Fences all that the ledger of `track` has handed out. Open streams go on.
    pub(super) fn fence_ledger(&mut self, track: &TrackId) {
        if let Some(ledger) = self.ledgers.get_mut(&track.selectors) {
            ledger.fence = ledger.high;
        }
    }

    pub(super) fn close(&mut self, track: &TrackId) {
        if let Some(ledger) = self.ledgers.get_mut(&track.selectors) {
            ledger.close(track.number);
        }
        let idle = || {
            self.ledgers
                .iter()
                .filter(|(_, ledger)| !ledger.is_in_use())
        };
        if idle().count() > IDLE_LEDGERS
            && let Some((high, selectors)) =
                idle().map(|(key, ledger)| (ledger.high, key.clone())).min()
        {
            self.floor = self.floor.max(high);
            self.ledgers.remove(&selectors);
        }
    }

    /// Ends every stream, and fences every version handed out so far.
    pub fn start_epoch(&mut self) {
        self.epoch += 1;
        self.members.generation += 1;
        self.ledgers.clear();
        self.fence_all();
    }

    fn fence_all(&mut self) {
        if Safeguard::FenceAfterScopeChange.holds() {
            self.fence = self.high;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn history_of(names: &[&str]) -> History {
        let mut history = History::default();
        align(&mut history, names);
        for name in names {
            history.observe(name, Inclusion::Included);
        }
        history.hand_out(Revision(5));
        history
    }

    fn align(history: &mut History, names: &[&str]) -> Vec<(String, Change)> {
        history.align(Membership::Shards(&Vec::from_iter(
            names.iter().map(ToString::to_string),
        )))
    }

    #[test]
    fn an_unreadable_namespace_comes_and_goes_without_a_relist() {
        let mut history = history_of(&["a"]);
        let changes = align(&mut history, &["a", "b"]);
        assert_eq!(changes, [("b".to_owned(), Change::Proposed)]);
        history.observe("b", Inclusion::Excluded);
        align(&mut history, &["a"]);
        assert!(history.resume("", Revision(5)).is_ok());
    }

    #[test]
    fn a_version_from_before_a_join_resumes_without_that_shard() {
        let mut history = history_of(&["a"]);
        align(&mut history, &["a", "b"]);
        history.observe("b", Inclusion::Included);
        let has = |n| history.resume("", Revision(n)).unwrap().has("b");
        assert_eq!([5, 6].map(has), [false, true]);
    }

    #[test]
    fn a_departure_fences_what_was_handed_out_and_only_a_new_filter_ends_streams() {
        type Edit = fn(&mut History);
        let changes: [(Edit, bool); 3] = [
            (|history| drop(align(history, &["a"])), true),
            (
                |history| _ = history.observe("b", Inclusion::Excluded),
                true,
            ),
            (
                |history| drop(history.align(Membership::Filtered(1, &[]))),
                false,
            ),
        ];
        for (change, streams_go_on) in changes {
            let mut history = history_of(&["a", "b"]);
            let epoch = history.epoch();
            change(&mut history);
            assert_eq!(history.check(epoch).is_ok(), streams_go_on);
            assert_eq!(
                [5, 6].map(|n| history.is_fenced("", Revision(n))),
                [true, false]
            );
        }
    }

    #[test]
    fn after_a_restore_a_new_list_can_be_watched_and_old_versions_cannot() {
        let mut history = history_of(&["a"]);
        history.rewind(Revision(3));
        history.hand_out_list(Revision(3));
        let fenced = [2, 3, 4, 5, 6].map(|n| history.is_fenced("", Revision(n)));
        assert_eq!(fenced, [true, false, true, true, false]);
    }

    #[test]
    fn a_dropped_ledger_leaves_its_versions_fenced() {
        let mut history = history_of(&["a"]);
        for n in 10..=10 + IDLE_LEDGERS as u64 {
            let start = Interval {
                lo: Revision(5),
                hi: Revision(5),
            };
            let track = history.open(&n.to_string(), vec![("a".into(), start)]);
            history.record(
                &track,
                Step {
                    revision: Revision(n),
                    upstream: 0,
                    handed_out: true,
                },
            );
            history.close(&track);
        }
        assert_eq!(history.ledgers.len(), IDLE_LEDGERS);
        assert_eq!(
            [10, 11].map(|n| history.is_fenced(&n.to_string(), Revision(n))),
            [true, false]
        );
    }
}
