//! Where a new view's fence starts: above every version that a view now gone may have handed out.

use std::collections::HashMap;

use corral_api::{GroupResource, Revision};

/// What an earlier process may have handed out, before the store has been asked.
const UNKNOWN: Revision = Revision(u64::MAX);

/// A revision that a view needs before it can judge a client's version.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FenceStep {
    /// An earlier process served the same clients. Needs the revision at this one's start.
    EarlierProcess,
    /// A forgotten identity was handed versions up to this one. Needs the present revision.
    Forgotten(Revision),
    /// The request names a version that may be older than this process. Needs the revision at its start.
    Unvouched,
    /// The caller may hold a version that the server gave it directly. Needs the present revision.
    Bypassed,
}

impl FenceStep {
    /// Whether the revision at the process's start answers it. The present one always does.
    pub fn needs_start(self) -> bool {
        matches!(self, Self::EarlierProcess | Self::Unvouched)
    }
}

/// The fences that new views inherit, one for each resource, since each may have a store of its own.
///
/// Invariants:
/// - A settled fence falls only when the store is restored, and is never above a revision that the store has had.
/// - A claim is held against the store before it is settled, because a caller can resume from any
///   number, and a fence above the store would refuse everybody's versions.
#[derive(Debug)]
pub struct Fences {
    has_past: bool,
    by_resource: HashMap<GroupResource, Fence>,
}

#[derive(Debug, Clone, Copy)]
struct Fence {
    settled: Revision,
    claimed: Option<Revision>,
}

impl Fences {
    /// `has_past` says that an earlier process is known to have served the same clients. Otherwise
    /// versions from before the start are still refused, but no list waits to get past them.
    pub fn new(has_past: bool) -> Self {
        Self {
            has_past,
            by_resource: HashMap::new(),
        }
    }

    /// Notes that versions up to `high` may be in a client's hands, and in no view.
    pub fn claim(&mut self, resource: &GroupResource, high: Revision) {
        let fence = self.fence(resource);
        fence.claimed = fence.claimed.max(Some(high));
    }

    /// Notes that the store of `resource` was restored from a backup, and is now at `revision`.
    pub fn rewind(&mut self, resource: &GroupResource, revision: Revision) {
        let fence = self.fence(resource);
        fence.settled = fence.settled.min(revision);
    }

    pub(super) fn has_past(&self) -> bool {
        self.has_past
    }

    /// The fence of `resource`, or the step that is needed to settle it.
    pub(super) fn settled(&mut self, resource: &GroupResource) -> Result<Revision, FenceStep> {
        let fence = self.fence(resource);
        match fence.claimed {
            None => Ok(fence.settled),
            Some(UNKNOWN) => Err(FenceStep::EarlierProcess),
            Some(claimed) => Err(FenceStep::Forgotten(claimed)),
        }
    }

    /// Takes the answer to a step that [`settled`](Self::settled) asked for, and returns the fence.
    pub(super) fn settle(
        &mut self,
        resource: &GroupResource,
        step: FenceStep,
        answer: Revision,
    ) -> Revision {
        let claimed = match step {
            FenceStep::Forgotten(claimed) => claimed,
            _ => UNKNOWN,
        };
        let fence = self.fence(resource);
        if fence.claimed.is_some() {
            fence.settled = fence.settled.max(claimed.min(answer));
            fence.claimed.take_if(|still| *still == claimed);
        }
        fence.settled
    }

    fn fence(&mut self, resource: &GroupResource) -> &mut Fence {
        self.by_resource.entry(resource.clone()).or_insert(Fence {
            settled: Revision::default(),
            claimed: self.has_past.then_some(UNKNOWN),
        })
    }
}
