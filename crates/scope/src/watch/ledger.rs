//! For each version that a watch handed out, where every shard stood at that moment.
//!
//! A stream's record is its starting cursors and one step for each move, so an event costs 16
//! bytes however many shards there are. A lookup replays the steps.

use std::collections::{BTreeMap, HashMap, VecDeque};

use corral_api::Revision;

use super::{members::Holdings, safeguard::Safeguard};

/// What a client has of one shard: every event up to `lo`, none after `hi`. Between, we cannot tell.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Interval {
    pub(super) lo: Revision,
    pub(super) hi: Revision,
}

/// What a client that holds one version has of each shard.
#[derive(Debug, Clone)]
pub struct Positions {
    revision: Revision,
    pub(super) holdings: Holdings,
    /// The shards that do not stand at exactly `revision`.
    shards: HashMap<String, Interval>,
}

impl Positions {
    /// The positions of a client that has exactly the state of `holdings` at `revision`.
    pub(super) fn new(revision: Revision, holdings: Holdings) -> Self {
        Self {
            revision,
            holdings,
            shards: HashMap::new(),
        }
    }

    /// Whether the client has the objects of `shard`, in a view that is not filtered.
    pub fn has(&self, shard: &str) -> bool {
        self.holdings.contains_key(shard)
    }

    /// The version from which to watch `shard`.
    pub fn start(&self, shard: &str) -> Revision {
        self.interval(shard).lo
    }

    pub(super) fn revision(&self) -> Revision {
        self.revision
    }

    pub(super) fn interval(&self, shard: &str) -> Interval {
        self.shards.get(shard).copied().unwrap_or(Interval {
            lo: self.revision,
            hi: self.revision,
        })
    }

    fn widen(&mut self, shard: &str, cursor: Revision, inherited: Revision) {
        let own = if Safeguard::EntriesSpanTheirOwnRevision.holds() {
            self.revision
        } else {
            cursor
        };
        let inherited = if Safeguard::EntriesKeepInheritedDoubt.holds() {
            inherited
        } else {
            cursor
        };
        let new = Interval {
            lo: cursor.min(own),
            hi: cursor.max(own).max(inherited),
        };
        let old = self
            .shards
            .get(shard)
            .filter(|_| Safeguard::EntriesOnlyWiden.holds())
            .unwrap_or(&new);
        self.shards.insert(
            shard.to_owned(),
            Interval {
                lo: old.lo.min(new.lo),
                hi: old.hi.max(new.hi),
            },
        );
    }
}

/// Marks the step of a bookmark that is ahead of some cursors, and moves none of them.
pub(super) const NO_SHARD: u32 = u32::MAX;

/// One move of one shard's cursor.
#[derive(Debug, Clone, Copy)]
pub(super) struct Step {
    pub(super) revision: Revision,
    /// The shard's place in its track, or [`NO_SHARD`].
    pub(super) upstream: u32,
    /// Whether the client was sent this version.
    pub(super) handed_out: bool,
}

/// The record of one stream.
#[derive(Debug)]
struct Track {
    /// Each shard, with its cursor before the first step as `lo`, and the `hi` that it resumed with.
    upstreams: Vec<(String, Interval)>,
    steps: VecDeque<Step>,
    open: bool,
}

impl Track {
    /// Whether nobody can ask about it any more.
    fn is_spent(&self) -> bool {
        !self.open && !self.steps.iter().any(|step| step.handed_out)
    }

    /// What it costs to keep, in steps.
    fn weight(&self) -> usize {
        self.steps.len()
            + if self.open {
                0
            } else {
                self.upstreams.len() * 3
            }
    }
}

/// The records of all streams of one identity, resource and selectors.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    /// Versions up to this one may have been forgotten.
    pub(super) fence: Revision,
    /// The highest version that it handed out.
    pub(super) high: Revision,
    tracks: BTreeMap<u64, Track>,
    weight: usize,
}

impl Ledger {
    pub(super) fn behind(fence: Revision) -> Self {
        Self {
            fence,
            high: fence,
            ..Self::default()
        }
    }

    /// What it costs to keep, in steps.
    pub(super) fn weight(&self) -> usize {
        self.weight
    }

    /// A stream of one shard is always in order, and records nothing.
    pub(super) fn may_grow(&self) -> bool {
        (self.tracks.values()).any(|track| track.open && track.upstreams.len() > 1)
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.tracks.values().any(|track| track.open)
    }

    pub(super) fn open(&mut self, id: u64, upstreams: Vec<(String, Interval)>) {
        self.tracks.insert(
            id,
            Track {
                upstreams,
                steps: VecDeque::new(),
                open: true,
            },
        );
    }

    pub(super) fn close(&mut self, id: u64) {
        if let Some(track) = self.tracks.get_mut(&id) {
            track.open = false;
            track.steps.shrink_to_fit();
        }
        self.tidy();
    }

    /// Adds a step, then forgets the oldest ones if more than `capacity` are kept.
    pub(super) fn record(&mut self, id: u64, step: Step, capacity: usize) {
        if let Some(track) = self.tracks.get_mut(&id) {
            track.steps.push_back(step);
            self.weight += 1;
        }
        if step.handed_out {
            self.high = self.high.max(step.revision);
        }
        while self.weight > capacity {
            self.forget_oldest_quarter();
        }
    }

    /// A version that no stream handed out came from a list, a bookmark, a GET or a write, and
    /// stands for exactly the state at that version.
    pub(super) fn lookup(&self, positions: &mut Positions) {
        let revision = positions.revision;
        let names_it = |step: &Step| step.handed_out && step.revision == revision;
        for track in self
            .tracks
            .values()
            .filter(|track| track.steps.iter().any(names_it))
        {
            let mut cursors: Vec<_> = track.upstreams.iter().map(|(_, start)| start.lo).collect();
            for step in &track.steps {
                if let Some(cursor) = cursors.get_mut(step.upstream as usize) {
                    *cursor = step.revision.max(*cursor);
                }
                if names_it(step) {
                    for ((shard, start), cursor) in track.upstreams.iter().zip(&cursors) {
                        positions.widen(shard, *cursor, start.hi);
                    }
                }
            }
        }
    }

    fn forget_oldest_quarter(&mut self) {
        let steps = self.tracks.values().flat_map(|track| &track.steps);
        let mut revisions: Vec<_> = steps.map(|step| step.revision).collect();
        let quarter = revisions.len() / 4;
        let horizon = *revisions.select_nth_unstable(quarter).1;
        for track in self.tracks.values_mut() {
            let count = track
                .steps
                .iter()
                .rposition(|step| step.revision <= horizon)
                .map_or(0, |at| at + 1);
            for step in track.steps.drain(..count) {
                if let Some((_, start)) = track.upstreams.get_mut(step.upstream as usize) {
                    start.lo = step.revision.max(start.lo);
                }
                if step.handed_out && Safeguard::FenceAfterEviction.holds() {
                    self.fence = self.fence.max(step.revision);
                }
            }
        }
        self.tidy();
    }

    fn tidy(&mut self) {
        self.tracks.retain(|_, track| !track.is_spent());
        self.weight = self.tracks.values().map(Track::weight).sum();
    }
}
