//! Which shards one read could reach, and what follows from those that it could not.

use corral_api::Status;
use corral_scope::{Epoch, Inclusion, Layout, Readable, Split, ViewState};

use super::context::Read;
use crate::{clock, failure::Failure, remedy};

/// A warning names this many shards, and counts the rest.
const NAMES_SHOWN: usize = 10;

/// For each shard that was tried, whether the caller could read it.
#[derive(Default)]
pub(crate) struct Findings {
    readable: Readable,
    /// What the server said to the first shard that it refused.
    refusal: Option<Status>,
}

impl Findings {
    /// Takes the outcome of reading `shard`. `None` if it is left out, which only a 403 can cause.
    pub(crate) fn note<T>(
        &mut self,
        read: &Read,
        layout: &Layout,
        shard: &str,
        outcome: Result<T, Failure>,
    ) -> Result<Option<T>, Failure> {
        match outcome {
            Ok(value) => {
                self.readable.insert(shard.to_owned(), true);
                Ok(Some(value))
            }
            Err(failure) if failure.code() != 403 || layout.split == Split::Whole => Err(failure),
            Err(Failure { status, .. }) if read.requires(layout, shard) => {
                if read.view.inclusion(shard) == Some(Inclusion::Included) {
                    read.revoke(shard);
                }
                (read.view)
                    .with(|state| state.note_refusal(&read.selectors(), shard, clock::now()));
                read.identity.activity.send_replace(());
                Err(remedy::required_shard(layout, shard, &status).into())
            }
            Err(Failure { status, .. }) => {
                self.readable.insert(shard.to_owned(), false);
                self.refusal.get_or_insert(status);
                Ok(None)
            }
        }
    }

    /// Counts `shards` as readable unless they were found not to be. The read fails if one is not.
    pub(crate) fn presume(&mut self, shards: &[String]) {
        for shard in shards {
            self.readable.entry(shard.clone()).or_insert(true);
        }
    }

    /// Whether `shard` could be read, if it was tried.
    pub(crate) fn readable(&self, shard: &str) -> Option<bool> {
        self.readable.get(shard).copied()
    }

    /// The failure of a read that every shard refused.
    pub(crate) fn all_refused(self) -> Failure {
        remedy::every_shard(&self.refusal.unwrap_or_default()).into()
    }

    /// Tells the view what was found. False if the view changed while it was being read.
    pub(crate) fn commit(
        &self,
        read: &Read,
        layout: &Layout,
        epoch: Epoch,
        state: &mut ViewState,
    ) -> bool {
        let shards = |wanted| {
            self.readable
                .iter()
                .filter(move |(_, readable)| **readable == wanted)
        };
        for (shard, _) in shards(false) {
            if layout.is_named(shard) && state.inclusion(shard) != Some(Inclusion::Excluded) {
                tracing::warn!("{}", remedy::skipped_shard(&read.target.resource, shard));
            }
        }
        let (name, key) = (&read.identity.name, &read.view.key);
        let is_short = read
            .views
            .served
            .get()
            .misses(name, key, layout, &self.readable);
        let is_current = !is_short && state.commit(layout, epoch, &self.readable, clock::now());
        if is_current {
            let shards = shards(true).map(|(shard, _)| shard.as_str());
            (read.views.served).update(|served| served.record(name, key, layout, shards));
        }
        is_current
    }

    /// Tells the caller what was left out. Namespaces that it did not name are only counted.
    pub(crate) fn warn(&self, read: &Read, layout: &Layout) {
        let refused = || {
            self.readable
                .iter()
                .filter(|(_, readable)| !**readable)
                .map(|(shard, _)| shard)
        };
        let mut shown: Vec<_> = refused()
            .filter(|shard| layout.is_named(shard))
            .take(NAMES_SHOWN)
            .cloned()
            .collect();
        match refused().count() - shown.len() {
            0 if shown.is_empty() => return,
            0 => {}
            more => shown.push(format!(
                "{more} {}namespace(s) of the scope",
                if shown.is_empty() { "" } else { "more " }
            )),
        }
        let text = format!(
            "{} is forbidden, and left out, for: {}",
            read.target.resource,
            shown.join(", ")
        );
        read.warn(&remedy::warning(&text));
    }
}
