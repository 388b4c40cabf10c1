//! Which parts one read could reach, and what follows from those that it could not.

use std::collections::BTreeMap;

use corral_api::Status;
use corral_scope::{Access, Epoch, History};

use super::{
    failure::Failure,
    layout::{Layout, Split},
    read::Read,
    remedy,
};

/// A warning names this many parts, and counts the rest.
const NAMES_SHOWN: usize = 10;

/// For each part that was tried, whether the caller could read it.
#[derive(Default)]
pub(super) struct Findings {
    readable: BTreeMap<String, bool>,
    /// What the server said to the first part that it refused.
    refusal: Option<Status>,
}

impl Findings {
    /// Takes the outcome of reading `part`. `None` if it is left out, which only a 403 can cause.
    pub(super) fn note<T>(
        &mut self,
        layout: &Layout,
        part: &str,
        outcome: Result<T, Failure>,
    ) -> Result<Option<T>, Failure> {
        match outcome {
            Ok(value) => {
                self.readable.insert(part.to_owned(), true);
                Ok(Some(value))
            }
            Err(failure) if failure.code() != 403 || layout.split == Split::Whole => Err(failure),
            Err(Failure { status, .. }) if layout.requires(part) => {
                Err(
                    remedy::required_part(layout.split, layout.scope.policy(), part, &status)
                        .into(),
                )
            }
            Err(Failure { status, .. }) => {
                self.readable.insert(part.to_owned(), false);
                self.refusal.get_or_insert(status);
                Ok(None)
            }
        }
    }

    /// Whether `part` could be read, if it was tried.
    pub(super) fn readable(&self, part: &str) -> Option<bool> {
        self.readable.get(part).copied()
    }

    /// The failure of a read that every part refused.
    pub(super) fn all_refused(self) -> Failure {
        remedy::every_part(&self.refusal.unwrap_or_default()).into()
    }

    /// Tells the history what was found. False if the view changed while it was being read.
    pub(super) fn commit(
        &self,
        read: &Read,
        layout: &Layout,
        epoch: Epoch,
        history: &mut History,
    ) -> bool {
        if history.check(epoch).is_err() {
            return false;
        }
        let mut current = true;
        for (part, readable) in self
            .readable
            .iter()
            .filter(|_| layout.split != Split::Whole)
        {
            if !readable
                && layout.is_named(part)
                && history.parts().get(part) != Some(&Access::Excluded)
            {
                tracing::warn!("{}", remedy::skipped_part(&read.target.resource, part));
            }
            current &= history.observe(part, *readable) || !readable;
        }
        current
    }

    /// Tells the caller what was left out. Namespaces that it did not name are only counted.
    pub(super) fn warn(&self, read: &Read, layout: &Layout) {
        let refused = || {
            self.readable
                .iter()
                .filter(|(_, readable)| !**readable)
                .map(|(part, _)| part)
        };
        let mut shown: Vec<_> = refused()
            .filter(|part| layout.is_named(part))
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
