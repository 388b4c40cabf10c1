//! One proxy process with one identity: the calls that the proxy makes around the state machines.

use std::{sync::Arc, time::Duration};

use corral_api::{GroupResource, Revision};

use crate::{Epoch, Fences, Layout, View, ViewKey, ViewSpec, ViewState};

pub(super) struct Process {
    fences: Fences,
    start: Revision,
    pub(super) merged: ViewState,
    pub(super) passed: ViewState,
}

pub(super) fn key(view: View) -> ViewKey {
    ViewKey::named(&GroupResource::new("", "pods"), view, "")
}

impl Process {
    pub(super) fn start(has_past: bool, start: Revision) -> Self {
        Self::with(Fences::new(has_past), start)
    }

    fn with(fences: Fences, start: Revision) -> Self {
        Self {
            merged: ViewState::new(key(View::Namespaced), &fences),
            passed: ViewState::new(key(View::PassThrough), &fences),
            fences,
            start,
        }
    }

    /// The same process, once it has forgotten the identity.
    pub(super) fn forget(mut self) -> Self {
        let high = self.merged.history.high().max(self.passed.history.high());
        self.fences.claim(&key(View::Namespaced).resource, high);
        Self::with(self.fences, self.start)
    }

    /// What every request does first. The store is at `present`.
    pub(super) fn enter(
        &mut self,
        passes: bool,
        spec: &Arc<ViewSpec>,
        (named, present): (Option<Revision>, Revision),
        now: Duration,
    ) -> (Arc<Layout>, Epoch) {
        let state = if passes {
            self.passed.supersede(&self.merged);
            &mut self.passed
        } else {
            self.merged.see_passes(self.passed.passes());
            &mut self.merged
        };
        let (layout, epoch) = state.layout(spec, now);
        for step in state.fence_steps(&mut self.fences, &layout, named) {
            // An empty view has no shard from which to read a revision.
            if !layout.shards.is_empty() {
                let answer = if step.needs_start() {
                    self.start
                } else {
                    present
                };
                state.handle_fence(&mut self.fences, step, answer);
            }
        }
        (layout, epoch)
    }
}
