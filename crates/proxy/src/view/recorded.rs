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
        // Only `namespace_read` knows which right served.
        if self.witness.is_none() || (verb == Verb::List && layout.is_by_get(part)) {
            return;
        }
        let code = outcome.as_ref().map_or_else(Failure::code, |_| 200);
        match layout.split {
            // A refusal says nothing about the parts, which are asked next.
            Split::Whole if code == 403 => {}
            Split::Whole => {
                let layout = Layout::new(&self.viewpoint.topic.view, false, layout.scope.clone());
                for part in layout.parts_for(&self.query).names.iter() {
                    self.record_part(layout.split, verb, part, code);
                }
            }
            split => self.record_part(split, verb, part, code),
        }
    }

    /// Records the reading of one Namespace by itself.
    pub(super) fn record_namespace(&self, verb: Verb, name: &str, code: u16) {
        self.record_part(Split::NamespaceObjects, verb, name, code);
    }

    fn record_part(&self, split: Split, verb: Verb, part: &str, code: u16) {
        // After a 5xx, the server may not have been reached.
        let Some(witness) = self.witness.as_ref().filter(|_| code < 500) else {
            return;
        };
        let action = self.viewpoint.topic.action(verb, split, part);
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
