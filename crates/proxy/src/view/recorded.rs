//! What `--record` keeps of a merged read: the right that each part needs.

use corral_api::Verb;
use corral_learn::Call;

use super::{
    failure::Failure,
    layout::{Layout, Split},
    read::Read,
};

impl Read {
    /// Records the list or watch of `part`. One filtered request for the whole cluster is only a
    /// short cut for a caller who happens to be allowed it, so it counts in each namespace.
    pub(super) fn record<T>(
        &self,
        layout: &Layout,
        verb: Verb,
        part: &str,
        outcome: &Result<T, Failure>,
    ) {
        let Some(witness) = &self.witness else { return };
        let code = outcome.as_ref().map_or_else(Failure::code, |_| 200);
        // The server may not have been reached.
        if code >= 500 {
            return;
        }
        let topic = &self.viewpoint.topic;
        if layout.split == Split::Whole {
            let layout = Layout::new(&topic.view, false, layout.scope.clone());
            // A refusal says nothing about the parts, which are asked next.
            for part in (layout.parts_for(&self.query).names.iter()).filter(|_| code != 403) {
                self.record(&layout, verb, part, outcome);
            }
            return;
        }
        let action = topic.action(verb, layout.split, part);
        witness.record(Call {
            verb: action.verb,
            group: action.group,
            resource: action.resource,
            namespace: action.namespace,
            name: action.name,
            code,
            denied: code == 403,
            merged: true,
            ..Call::default()
        });
    }
}
