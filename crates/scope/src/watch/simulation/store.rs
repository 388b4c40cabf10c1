//! The API server: a log of events for each namespace, under one revision.

use corral_api::Revision;

use crate::Replay;

pub(crate) const NAMESPACES: usize = 4;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Event {
    pub(crate) namespace: usize,
    pub(crate) revision: Revision,
    pub(crate) replayed: Option<Replayed>,
}

/// The place of an event among those that add or delete a whole namespace.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Replayed {
    pub(crate) adds: bool,
    /// The revision at which the namespace was listed.
    pub(crate) listed: Revision,
    pub(crate) is_first: bool,
    pub(crate) is_last: bool,
}

pub(crate) struct Store {
    pub(crate) revision: Revision,
    logs: [Vec<Revision>; NAMESPACES],
}

impl Store {
    pub(crate) fn new() -> Self {
        Self {
            revision: Revision::ORIGIN,
            logs: Default::default(),
        }
    }

    /// A write in `namespace`; past the last one, a write to some other resource.
    pub(crate) fn write(&mut self, namespace: usize) {
        self.revision.0 += 1;
        if let Some(log) = self.logs.get_mut(namespace) {
            log.push(self.revision);
        }
    }

    /// Whether `revision` is the version of an event.
    pub(crate) fn is_event(&self, revision: Revision) -> bool {
        self.logs.iter().any(|log| log.contains(&revision))
    }

    /// How many events `namespace` has had up to `revision`.
    pub(crate) fn count(&self, namespace: usize, revision: Revision) -> usize {
        self.logs[namespace].partition_point(|at| *at <= revision)
    }

    /// The events that add or delete the objects of `namespace`. Every second write is a deletion,
    /// and the last two of the others stand for the objects.
    pub(crate) fn replay(
        &self,
        namespace: usize,
        listed: Revision,
        adds: bool,
    ) -> Vec<Replay<Event>> {
        let count = self.count(namespace, listed);
        let created = Vec::from_iter(self.logs[namespace][..count].iter().copied().step_by(2));
        let objects = &created[created.len().saturating_sub(2)..];
        let replay = |(index, &revision): (usize, &Revision)| {
            let replayed = Some(Replayed {
                adds,
                listed,
                is_first: index == 0,
                is_last: index + 1 == objects.len(),
            });
            let event = Event {
                namespace,
                revision,
                replayed,
            };
            Replay {
                event,
                revision,
                size: 1,
            }
        };
        objects.iter().enumerate().map(replay).collect()
    }

    /// The first event of `namespace` after `revision`.
    pub(crate) fn after(&self, namespace: usize, revision: Revision) -> Option<Revision> {
        self.logs[namespace]
            .get(self.count(namespace, revision))
            .copied()
    }
}
