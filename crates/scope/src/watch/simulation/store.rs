//! The API server: a log of events for each namespace, under one revision.

use corral_api::Revision;

pub(super) const NAMESPACES: usize = 4;

#[derive(Debug, Clone, Copy)]
pub(super) struct Event {
    pub(super) namespace: usize,
    pub(super) revision: Revision,
}

pub(super) struct Store {
    pub(super) revision: Revision,
    logs: [Vec<Revision>; NAMESPACES],
}

impl Store {
    pub(super) fn new() -> Self {
        Self {
            revision: Revision::ORIGIN,
            logs: Default::default(),
        }
    }

    /// A write in `namespace`; past the last one, a write to some other resource.
    pub(super) fn write(&mut self, namespace: usize) {
        self.revision.0 += 1;
        if let Some(log) = self.logs.get_mut(namespace) {
            log.push(self.revision);
        }
    }

    /// Whether `revision` is the version of an event.
    pub(super) fn is_event(&self, revision: Revision) -> bool {
        self.logs.iter().any(|log| log.contains(&revision))
    }

    /// The first event of `namespace` after `revision`.
    pub(super) fn after(&self, namespace: usize, revision: Revision) -> Option<Revision> {
        let log = &self.logs[namespace];
        log.get(log.partition_point(|at| *at <= revision)).copied()
    }
}
