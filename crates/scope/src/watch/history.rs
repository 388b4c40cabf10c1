//! What one identity has been told about one resource, and so which versions it may resume from.
//!
//! Any change in which parts the caller sees starts a new [`Epoch`]: older streams end, and every
//! version handed out so far goes behind the fence, where resuming is answered with 410.

use std::collections::{BTreeMap, HashMap};

use corral_api::{Revision, Status};

use super::{
    ledger::{Interval, Ledger, Positions, Step},
    safeguard::Safeguard,
};

/// Steps kept for each set of selectors: this many, and [`STEPS_PER_PART`] for each part.
const STEPS: usize = 16_384;
const STEPS_PER_PART: usize = 16;
/// How many sets of selectors keep their ledger while nobody watches them.
const IDLE_LEDGERS: usize = 64;

/// A span of time in which the caller sees the same parts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Epoch(u64);

/// Whether a part is in what the caller has been shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// No read has reached it yet.
    Untried,
    /// It is.
    Included,
    /// It is not: it answered 403, or it joined the scope later.
    Excluded,
}

/// How a view is put together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Membership<'a> {
    /// From one cluster-wide request, through the filter with this digest.
    Filtered(u64),
    /// From one request for each of these parts.
    Parts(&'a [String]),
}

/// Names one stream's record.
#[derive(Debug)]
pub(super) struct TrackId {
    epoch: Epoch,
    selectors: String,
    number: u64,
}

/// The fence, the ledgers and the membership of one view.
#[derive(Debug, Default)]
pub struct History {
    epoch: Epoch,
    fence: Revision,
    high: Revision,
    /// The fence of selectors that have no ledger, as theirs may have been dropped.
    floor: Revision,
    aligned: bool,
    filter: Option<u64>,
    parts: BTreeMap<String, Access>,
    ledgers: HashMap<String, Ledger>,
    tracks_opened: u64,
    /// Stands in for [`STEPS`], so that the simulation can force evictions.
    pub(super) steps: Option<usize>,
}

impl History {
    /// Refuses versions up to `fence`, which an earlier history may have handed out.
    pub fn inherit(&mut self, fence: Revision) {
        if Safeguard::FenceAfterRestart.holds() {
            self.fence = self.fence.max(fence);
            self.hand_out(fence);
        }
    }

    /// The current epoch.
    pub fn epoch(&self) -> Epoch {
        self.epoch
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
        ledgers.sum::<usize>() + STEPS_PER_PART * self.parts.len() * size_of::<Step>()
    }

    fn capacity(&self) -> usize {
        self.steps.unwrap_or(STEPS) + STEPS_PER_PART * self.parts.len()
    }

    /// Each part of a view that is not filtered.
    pub fn parts(&self) -> &BTreeMap<String, Access> {
        &self.parts
    }

    /// Takes in the scope as it is now, and returns the parts that are new to it. They start
    /// excluded, so a namespace that the caller cannot read comes and goes without a relist.
    pub fn align(&mut self, membership: Membership) -> Vec<String> {
        let (filter, names) = match membership {
            Membership::Filtered(digest) => (Some(digest), [].as_slice()),
            Membership::Parts(names) => (None, names),
        };
        let was_aligned = std::mem::replace(&mut self.aligned, true);
        let same_way = std::mem::replace(&mut self.filter, filter) == filter;
        let newcomer = if was_aligned && same_way {
            Access::Excluded
        } else {
            Access::Untried
        };
        let mut old = std::mem::take(&mut self.parts);
        let mut added = Vec::new();
        for name in names {
            let (name, access) = old.remove_entry(name).unwrap_or_else(|| {
                added.push(name.clone());
                (name.clone(), newcomer)
            });
            self.parts.insert(name, access);
        }
        if was_aligned && (!same_way || old.values().any(|access| *access != Access::Excluded)) {
            self.start_epoch();
        }
        added
    }

    /// Notes whether the caller can read `part`. False if it is no longer in the scope.
    pub fn observe(&mut self, part: &str, readable: bool) -> bool {
        let Some(access) = self.parts.get_mut(part) else {
            return false;
        };
        let found = if readable {
            Access::Included
        } else {
            Access::Excluded
        };
        if ![Access::Untried, found].contains(&std::mem::replace(access, found)) {
            self.start_epoch();
        }
        true
    }

    /// Whether a watch from `revision` would be refused. A list should not be at such a version.
    pub fn is_fenced(&self, selectors: &str, revision: Revision) -> bool {
        let fence = self
            .ledgers
            .get(selectors)
            .map_or(self.floor, |ledger| ledger.fence)
            .max(self.fence);
        revision < fence || (revision == fence && Safeguard::FenceRefusesItsOwnRevision.holds())
    }

    /// Notes, before it is sent, that a client gets exactly the state at `revision`.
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
        Ok(self
            .ledgers
            .get(selectors)
            .map_or_else(|| Positions::at(revision), |ledger| ledger.lookup(revision)))
    }

    /// 410 if the caller no longer sees the parts of `epoch`.
    pub fn check(&self, epoch: Epoch) -> Result<(), Status> {
        if epoch == self.epoch {
            Ok(())
        } else {
            Err(Status::expired("the scope changed; list again"))
        }
    }

    pub(super) fn open(&mut self, selectors: &str, lanes: Vec<(String, Interval)>) -> TrackId {
        self.tracks_opened += 1;
        let ledger = self
            .ledgers
            .entry(selectors.to_owned())
            .or_insert_with(|| Ledger::behind(self.floor));
        ledger.open(self.tracks_opened, lanes);
        TrackId {
            epoch: self.epoch,
            selectors: selectors.to_owned(),
            number: self.tracks_opened,
        }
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
        self.epoch.0 += 1;
        self.ledgers.clear();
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
        names
            .iter()
            .for_each(|name| assert!(history.observe(name, true)));
        history.hand_out(Revision(5));
        history
    }

    fn align(history: &mut History, names: &[&str]) -> Vec<String> {
        history.align(Membership::Parts(&Vec::from_iter(
            names.iter().map(ToString::to_string),
        )))
    }

    #[test]
    fn an_unreadable_namespace_comes_and_goes_without_a_relist() {
        let mut history = history_of(&["a"]);
        assert_eq!(align(&mut history, &["a", "b"]), ["b"]);
        history.observe("b", false);
        align(&mut history, &["a"]);
        assert!(history.resume("", Revision(5)).is_ok());
    }

    #[test]
    fn every_change_in_what_is_seen_fences_what_was_handed_out() {
        let changes: [fn(&mut History); 4] = [
            |history| drop(align(history, &["a"])),
            |history| assert!(history.observe("b", false)),
            |history| drop(history.align(Membership::Filtered(1))),
            |history| {
                align(history, &["a", "b", "c"]);
                history.observe("c", true);
            },
        ];
        for change in changes {
            let mut history = history_of(&["a", "b"]);
            let epoch = history.epoch();
            change(&mut history);
            assert!(history.check(epoch).is_err());
            assert_eq!(
                [5, 6].map(|n| history.is_fenced("", Revision(n))),
                [true, false]
            );
        }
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
                    lane: 0,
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
