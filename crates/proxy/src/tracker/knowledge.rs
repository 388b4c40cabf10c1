//! What has been heard of the namespaces, and the scope that follows from it. No I/O.
//!
//! Silence and refusals never shrink the scope: only an answer from the server or the file does.

use std::collections::{BTreeMap, BTreeSet};

use corral_api::{NamespacePattern, Status};
use corral_scope::{Census, OnForbidden, Policy, Snapshot};

use super::{
    Error,
    log::in_a_line,
    metadata::{Change, Metadata},
};

/// Where globs and selectors find their candidates.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Directory {
    /// Every namespace: what it lacks does not exist.
    Namespaces,
    /// The caller's own: what it lacks may only be forbidden.
    Projects,
}

/// One report from a task.
#[derive(Debug)]
pub(super) enum News {
    /// The namespaces file's new entries.
    File(Vec<NamespacePattern>),
    Listed(Directory, Vec<Metadata>),
    /// A change to the Namespace list.
    Watched(Change),
    /// Neither directory may be read.
    Refused,
    /// Asking for a directory failed, which says nothing of our rights.
    Unanswered(Status),
    /// The answer about one namespace that is followed by name.
    Followed(String, Result<Change, Status>),
}

#[derive(Debug, PartialEq, Eq)]
enum Access {
    Unasked,
    Reading(Directory),
    Refused,
}

pub(super) struct Knowledge {
    /// The names and globs that do not come from the file.
    fixed: Vec<NamespacePattern>,
    policy: Policy,
    access: Access,
    /// Why the last attempt to read a directory failed, if it was not refused.
    outage: Option<Status>,
    ever_listed: bool,
    existing: BTreeMap<String, Metadata>,
    /// For each followed namespace that has answered, the fault if it has never been readable.
    followed: BTreeMap<String, Option<Status>>,
    leaving: BTreeSet<String>,
}

impl Knowledge {
    pub(super) fn new(policy: Policy, leaving: BTreeSet<String>) -> Self {
        Self {
            fixed: policy.namespaces.clone(),
            policy,
            access: Access::Unasked,
            outage: None,
            ever_listed: false,
            existing: BTreeMap::new(),
            followed: BTreeMap::new(),
            leaving,
        }
    }

    pub(super) fn hear(&mut self, news: News) {
        match news {
            News::File(entries) => self.policy.namespaces = [self.fixed.clone(), entries].concat(),
            News::Listed(directory, all) => self.replace(directory, all),
            News::Watched(change) => self.apply(change),
            News::Refused => (self.access, self.outage) = (Access::Refused, None),
            News::Unanswered(fault) => self.outage = Some(fault),
            // A task that was just stopped may have had something in the queue.
            News::Followed(..) if !self.follows() => {}
            News::Followed(name, Ok(change)) => {
                self.followed.insert(name, None);
                self.apply(change);
            }
            News::Followed(name, Err(fault)) => {
                if self.followed.get(&name) != Some(&None) {
                    self.followed.insert(name, Some(fault));
                }
            }
        }
    }

    fn replace(&mut self, directory: Directory, all: Vec<Metadata>) {
        (self.access, self.outage) = (Access::Reading(directory), None);
        self.ever_listed = true;
        if directory == Directory::Namespaces {
            self.followed.clear();
        }
        let followed = |name: &String| self.followed.get(name) == Some(&None);
        self.existing.retain(|name, _| followed(name));
        let others = all.into_iter().filter(|seen| !followed(&seen.name));
        self.existing
            .extend(others.map(|seen| (seen.name.clone(), seen)));
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::Exists(seen) => drop(self.existing.insert(seen.name.clone(), seen)),
            Change::Deleted(name) => {
                self.existing.remove(&name);
                self.leaving.insert(name);
            }
        }
    }

    /// Brings what is kept about named namespaces up to date, after a batch of news.
    pub(super) fn settle(&mut self) {
        let names = self.policy.names();
        for (name, _) in self
            .followed
            .extract_if(.., |name, _| !names.contains(name.as_str()))
        {
            self.existing.remove(&name);
        }
        let complete = self.access == Access::Reading(Directory::Namespaces);
        let leaving = names
            .into_iter()
            .filter(|name| match self.existing.get(*name) {
                Some(seen) => seen.deletion_timestamp.is_some(),
                None => complete || self.leaving.contains(*name),
            });
        self.leaving = leaving.map(str::to_owned).collect();
    }

    pub(super) fn leaving(&self) -> &BTreeSet<String> {
        &self.leaving
    }

    pub(super) fn has_globs(&self) -> bool {
        self.policy.globs().next().is_some()
    }

    fn selects(&self) -> bool {
        self.policy.namespace_selector.is_some()
    }

    fn fails(&self) -> bool {
        self.policy.on_forbidden == OnForbidden::Fail
    }

    /// Whether the scope depends on the cluster at all.
    pub(super) fn asks(&self) -> bool {
        self.has_globs() || self.selects() || self.fails()
    }

    fn follows(&self) -> bool {
        (self.selects() || self.fails())
            && matches!(
                self.access,
                Access::Refused | Access::Reading(Directory::Projects)
            )
    }

    /// The namespaces to follow one at a time.
    pub(super) fn to_follow(&self) -> BTreeSet<&str> {
        if self.follows() {
            self.policy.names()
        } else {
            BTreeSet::new()
        }
    }

    /// Whether the scope would change if `name` became readable.
    pub(super) fn waits_on(&self, name: &str) -> bool {
        self.selects() || self.leaving.contains(name)
    }

    /// The scope; `None` while an answer is awaited without which it could come out short.
    pub(super) fn snapshot(&self) -> Result<Option<Snapshot>, Error> {
        if self.access == Access::Unasked && self.asks() {
            match &self.outage {
                None => return Ok(None),
                Some(fault) if self.has_globs() || self.selects() => {
                    return Err(Error::Unanswered(fault.clone()));
                }
                Some(_) => {}
            }
        }
        if self.has_globs() && !self.ever_listed && self.policy.names().is_empty() {
            return Err(Error::NoCandidates(self.choice()));
        }
        let labels = self.existing.iter();
        let census = Census {
            labels: labels
                .map(|(name, seen)| (name.clone(), seen.labels.clone()))
                .collect(),
            leaving: self.leaving.clone(),
        };
        Ok(Some(Snapshot::new(self.policy.clone(), &census)))
    }

    /// As [`snapshot`](Self::snapshot), but also waits for the labels of each followed namespace:
    /// the clients of an earlier process may hold its objects.
    pub(super) fn first_snapshot(&self) -> Result<Option<Snapshot>, Error> {
        for name in self.to_follow().into_iter().filter(|_| self.selects()) {
            let unknown = !self.existing.contains_key(name) && !self.leaving.contains(name);
            match self.followed.get(name) {
                None => return Ok(None),
                Some(Some(fault)) if unknown && (self.fails() || fault.code != 403) => {
                    return Err(Error::NoLabels(name.to_owned(), fault.clone()));
                }
                Some(_) => {}
            }
        }
        self.snapshot()
    }

    /// What needs a directory, for a message.
    fn choice(&self) -> String {
        let globs: Vec<_> = self.policy.globs().map(ToString::to_string).collect();
        match (&self.policy.namespace_selector, globs.join(",")) {
            (Some(selector), globs) if globs == "*" => format!("--namespace-selector {selector}"),
            (None, globs) if globs == "*" => {
                "a scope of every namespace that is not skipped".into()
            }
            (_, globs) => format!("the pattern {globs}"),
        }
    }

    /// What the user should know of the present state.
    pub(super) fn warnings(&self) -> BTreeSet<String> {
        let mut warnings = BTreeSet::new();
        if self.access == Access::Refused && self.has_globs() {
            let effect = if self.ever_listed {
                "keeps the namespaces that it last found"
            } else {
                "finds nothing beyond the names given"
            };
            warnings.insert(format!(
                "this identity may list neither namespaces nor OpenShift projects, so {} {effect}; grant list and watch on namespaces",
                self.choice()
            ));
        }
        if self.outage.is_some() && self.access != Access::Unasked {
            warnings.insert(
                "the list of namespaces is not answering; keeping the last good scope".into(),
            );
        }
        let unread = self.followed.iter().filter(|(name, fault)| {
            self.selects() && fault.is_some() && !self.existing.contains_key(*name)
        });
        warnings.extend(in_a_line(unread.map(|(name, _)| name)).map(|names| {
            format!("left out, as their labels cannot be read: {names}; grant get and watch on namespaces with a Role in each")
        }));
        warnings
    }
}

#[cfg(test)]
mod tests;
