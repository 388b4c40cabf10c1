//! The log of `--watch`: each change, and each complaint once for as long as it holds.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use crate::{Error, Outcome};

/// This many writes to one binding within the window mean that something undoes them.
const CONTESTED: u32 = 8;
const CONTEST_WINDOW: Duration = Duration::from_secs(60);

pub(crate) struct Journal {
    complaints: BTreeSet<String>,
    writes: BTreeMap<String, u32>,
    since: Instant,
}

impl Journal {
    pub(crate) fn new() -> Self {
        Self {
            complaints: BTreeSet::new(),
            writes: BTreeMap::new(),
            since: Instant::now(),
        }
    }

    pub(crate) fn note(&mut self, name: &str, result: &Result<Outcome, Error>) {
        let complaints = match result {
            Err(Error::Stopped) => return,
            Err(error) => [error.to_string()].into(),
            Ok(outcome) => {
                self.note_changes(name, outcome);
                let all = outcome.warnings.iter().chain(&outcome.failures);
                all.cloned().collect::<BTreeSet<_>>()
            }
        };
        for complaint in complaints.difference(&self.complaints) {
            tracing::warn!("{complaint}");
        }
        self.complaints = complaints;
    }

    fn note_changes(&mut self, name: &str, outcome: &Outcome) {
        if self.since.elapsed() > CONTEST_WINDOW {
            (self.writes, self.since) = (BTreeMap::new(), Instant::now());
        }
        for change in &outcome.changes {
            let namespace = &change.namespace;
            tracing::info!("{} {namespace}/{name}", change.action.done());
            let count = self.writes.entry(namespace.clone()).or_default();
            *count += 1;
            if *count == CONTESTED {
                tracing::warn!(
                    "something keeps changing {namespace}/{name} back; if it is another grant, give each its own --name"
                );
            }
        }
    }
}
