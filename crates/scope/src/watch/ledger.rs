//! For each version that a watch handed out, where every part stood at that moment.
//!
//! A stream's record is its starting cursors and one step for each move, so an event costs 16
//! bytes however many parts there are. A lookup replays the steps.

use std::collections::{BTreeMap, HashMap, VecDeque};

use corral_api::Revision;

use super::safeguard::Safeguard;

/// What a client has of one part: every event up to `lo`, none after `hi`. Between, we cannot tell.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Interval {
    pub(super) lo: Revision,
    pub(super) hi: Revision,
}

/// What a client that holds one version has of each part.
#[derive(Debug, Clone)]
pub struct Positions {
    revision: Revision,
    parts: HashMap<String, Interval>,
}

impl Positions {
    /// The positions of a client that has exactly the state at `revision`.
    pub fn at(revision: Revision) -> Self {
        Self {
            revision,
            parts: HashMap::new(),
        }
    }

    /// The version from which to watch `part`.
    pub fn start(&self, part: &str) -> Revision {
        self.interval(part).lo
    }

    pub(super) fn revision(&self) -> Revision {
        self.revision
    }

    pub(super) fn interval(&self, part: &str) -> Interval {
        self.parts.get(part).copied().unwrap_or(Interval {
            lo: self.revision,
            hi: self.revision,
        })
    }

    fn widen(&mut self, part: &str, cursor: Revision, inherited: Revision) {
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
            .parts
            .get(part)
            .filter(|_| Safeguard::EntriesOnlyWiden.holds())
            .unwrap_or(&new);
        self.parts.insert(
            part.to_owned(),
            Interval {
                lo: old.lo.min(new.lo),
                hi: old.hi.max(new.hi),
            },
        );
    }
}

/// One move of one part's cursor.
#[derive(Debug, Clone, Copy)]
pub(super) struct Step {
    pub(super) revision: Revision,
    pub(super) lane: u32,
    /// Whether the client was sent this version.
    pub(super) handed_out: bool,
}

/// The record of one stream.
#[derive(Debug)]
struct Track {
    /// Each part, with its cursor before the first step as `lo`, and the `hi` that it resumed with.
    lanes: Vec<(String, Interval)>,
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
        self.steps.len() + if self.open { 0 } else { self.lanes.len() * 3 }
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

    /// A stream of one part is always in order, and records nothing.
    pub(super) fn may_grow(&self) -> bool {
        (self.tracks.values()).any(|track| track.open && track.lanes.len() > 1)
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.tracks.values().any(|track| track.open)
    }

    pub(super) fn open(&mut self, id: u64, lanes: Vec<(String, Interval)>) {
        self.tracks.insert(
            id,
            Track {
                lanes,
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
    pub(super) fn lookup(&self, revision: Revision) -> Positions {
        let mut positions = Positions::at(revision);
        let names_it = |step: &Step| step.handed_out && step.revision == revision;
        for track in self
            .tracks
            .values()
            .filter(|track| track.steps.iter().any(names_it))
        {
            let mut cursors: Vec<_> = track.lanes.iter().map(|(_, start)| start.lo).collect();
            for step in &track.steps {
                let cursor = &mut cursors[step.lane as usize];
                *cursor = step.revision.max(*cursor);
                if names_it(step) {
                    for ((part, start), cursor) in track.lanes.iter().zip(&cursors) {
                        positions.widen(part, *cursor, start.hi);
                    }
                }
            }
        }
        positions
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
                let cursor = &mut track.lanes[step.lane as usize].1.lo;
                *cursor = step.revision.max(*cursor);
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
