//! What has been heard of the namespaces, and the scope that follows from it. No I/O.
//!
//! Silence and refusals never shrink the scope: only an answer from the server or the file does.

use std::collections::{BTreeMap, BTreeSet};

use corral_api::{NamespacePattern, ObjectMeta, PartialObjectMetadata};
use corral_scope::{NamespaceCache, OnForbidden, Policy, Snapshot, Standing};
use corral_upstream::{ApiError, WatchEvent};

use super::{Error, log::in_a_line};

/// Where globs and selectors find their candidates.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Directory {
    /// Every namespace: what it lacks does not exist.
    Namespaces,
    /// The caller's own: what it lacks may only be forbidden.
    Projects,
}

/// A change to one namespace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Change {
    Exists(ObjectMeta),
    Deleted(String),
}

impl Change {
    /// `None` for an event that is not about a single object.
    pub(super) fn of(event: WatchEvent<PartialObjectMetadata>) -> Option<Self> {
        match event {
            WatchEvent::Applied(object) => Some(Self::Exists(object.metadata)),
            WatchEvent::Deleted(object) => Some(Self::Deleted(object.metadata.name)),
            _ => None,
        }
    }
}

/// One report from a task.
#[derive(Debug)]
pub(super) enum Event {
    /// The namespaces file's new entries.
    File(Vec<NamespacePattern>),
    /// The entries of that file's ConfigMap, or `None` if the server does not give them.
    ConfigMap(Option<Vec<NamespacePattern>>),
    Listed(Directory, Vec<ObjectMeta>),
    /// A change to the Namespace list.
    Watched(Change),
    /// Neither directory may be read.
    Refused,
    /// Asking for a directory failed, which says nothing of our rights.
    ListFailed(ApiError),
    /// The answer about one namespace that is followed by name.
    Followed(String, Result<Change, ApiError>),
}

#[derive(Debug, PartialEq, Eq)]
enum DirectoryAccess {
    Unasked,
    Reading(Directory),
    Refused,
}

pub(super) struct Store {
    /// The names and globs that do not come from the file.
    fixed: Vec<NamespacePattern>,
    file: Vec<NamespacePattern>,
    /// These take the place of the file's entries.
    config_map: Option<Vec<NamespacePattern>>,
    awaits_config_map: bool,
    policy: Policy,
    access: DirectoryAccess,
    /// Why the last attempt to read a directory failed, if it was not refused.
    outage: Option<ApiError>,
    ever_listed: bool,
    existing: BTreeMap<String, ObjectMeta>,
    /// For each followed namespace that has answered, the fault if it has never been readable.
    followed: BTreeMap<String, Option<ApiError>>,
    leaving: BTreeSet<String>,
    /// Namespaces that were in the scope, and that no directory shows at present.
    hidden: BTreeMap<String, Hidden>,
}

/// What is known of a namespace that may be missing from a directory only because of a 403.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Hidden {
    /// It cannot be read, so it stays in the scope.
    Forbidden,
    /// It can be read again. A list of projects that began earlier may still lack it.
    Readable,
    /// It can be read, and one more list has lacked it. It leaves if the next one does too.
    Unlisted,
}

impl Store {
    /// `leaving` and `served` are what an earlier process saw deleted, and what it served.
    pub(super) fn new(policy: Policy, leaving: BTreeSet<String>, served: BTreeSet<String>) -> Self {
        let served = served.into_iter();
        Self {
            hidden: served.map(|name| (name, Hidden::Forbidden)).collect(),
            fixed: policy.namespaces.clone(),
            file: Vec::new(),
            config_map: None,
            awaits_config_map: false,
            policy,
            access: DirectoryAccess::Unasked,
            outage: None,
            ever_listed: false,
            existing: BTreeMap::new(),
            followed: BTreeMap::new(),
            leaving,
        }
    }

    pub(super) fn await_config_map(&mut self) {
        self.awaits_config_map = true;
    }

    /// Whether the server has yet to say what the file's ConfigMap holds.
    pub(super) fn awaits_config_map(&self) -> bool {
        self.awaits_config_map
    }

    fn take_entries(&mut self) {
        let entries = self.config_map.as_ref().unwrap_or(&self.file);
        self.policy.namespaces = [&self.fixed[..], entries].concat();
    }

    pub(super) fn handle(&mut self, events: Event) {
        match events {
            Event::File(entries) => {
                self.file = entries;
                self.take_entries();
            }
            Event::ConfigMap(entries) => {
                (self.config_map, self.awaits_config_map) = (entries, false);
                self.take_entries();
            }
            Event::Listed(directory, all) => self.replace(directory, all),
            Event::Watched(change) => self.apply(change),
            Event::Refused => (self.access, self.outage) = (DirectoryAccess::Refused, None),
            Event::ListFailed(fault) => self.outage = Some(fault),
            // A task that was just stopped may have had something in the queue.
            Event::Followed(..) if !self.follows() => {}
            Event::Followed(name, answer) if !self.policy.is_named(&name) => {
                if let Some(hidden) = self.hidden.get_mut(&name) {
                    *hidden = answer.map_or(Hidden::Forbidden, |_| Hidden::Readable);
                }
            }
            Event::Followed(name, Ok(change)) => {
                self.followed.insert(name, None);
                self.apply(change);
            }
            Event::Followed(name, Err(fault)) => {
                if self.followed.get(&name) != Some(&None) {
                    self.followed.insert(name, Some(fault));
                }
            }
        }
    }

    fn replace(&mut self, directory: Directory, all: Vec<ObjectMeta>) {
        self.keep_hidden(directory, &all);
        (self.access, self.outage) = (DirectoryAccess::Reading(directory), None);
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

    /// A project drops out of OpenShift's list when its RoleBinding is lost, which is a 403 in
    /// all but name. So it stays in the scope, unless it was terminating or proves readable.
    fn keep_hidden(&mut self, directory: Directory, listed: &[ObjectMeta]) {
        if directory == Directory::Namespaces || !self.fails() {
            return self.hidden.clear();
        }
        self.hidden.retain(|_, hidden| {
            let leaves = *hidden == Hidden::Unlisted;
            if *hidden == Hidden::Readable {
                *hidden = Hidden::Unlisted;
            }
            !leaves
        });
        for (name, standing) in self.scope().candidates() {
            if *standing == Standing::Matched && self.existing.contains_key(name) {
                self.hidden.insert(name.clone(), Hidden::Forbidden);
            }
        }
        for seen in listed {
            self.hidden.remove(&seen.name);
        }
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

    /// Brings what is kept about named namespaces up to date, after a batch of events.
    pub(super) fn settle(&mut self) {
        let names = self.policy.names();
        for (name, _) in self
            .followed
            .extract_if(.., |name, _| !names.contains(name.as_str()))
        {
            self.existing.remove(&name);
        }
        let policy = &self.policy;
        (self.hidden).retain(|name, _| policy.could_cover(name) && !names.contains(name.as_str()));
        let complete = self.access == DirectoryAccess::Reading(Directory::Namespaces);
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
        self.policy.depends_on_cluster()
    }

    fn follows(&self) -> bool {
        (self.selects() || self.fails())
            && matches!(
                self.access,
                DirectoryAccess::Refused | DirectoryAccess::Reading(Directory::Projects)
            )
    }

    /// The namespaces to follow one at a time.
    pub(super) fn to_follow(&self) -> BTreeSet<&str> {
        if self.follows() {
            let hidden = self.hidden.keys().map(String::as_str);
            hidden.chain(self.policy.names()).collect()
        } else {
            BTreeSet::new()
        }
    }

    /// Whether the scope would change if `name` became readable.
    pub(super) fn waits_on(&self, name: &str) -> bool {
        self.selects() || self.leaving.contains(name) || self.hidden.contains_key(name)
    }

    /// The scope; `None` while an answer is awaited without which it could come out short.
    pub(super) fn snapshot(&self) -> Result<Option<Snapshot>, Error> {
        if self.access == DirectoryAccess::Unasked && self.asks() {
            match &self.outage {
                None => return Ok(None),
                Some(fault) if self.has_globs() || self.selects() => {
                    return Err(Error::ListFailed(fault.clone()));
                }
                Some(_) => {}
            }
        }
        if self.has_globs() && !self.ever_listed {
            if self.policy.require_selected {
                return Err(Error::NoSelection(self.choice()));
            }
            if self.policy.names().is_empty() {
                return Err(Error::NoCandidates(self.choice()));
            }
        }
        Ok(Some(self.scope()))
    }

    fn scope(&self) -> Snapshot {
        let terminating = (self.existing.values())
            .filter(|seen| seen.deletion_timestamp.is_some())
            .map(|seen| &seen.name);
        let labels = self.existing.iter();
        let namespace_cache = NamespaceCache {
            labels: labels
                .map(|(name, seen)| (name.clone(), seen.labels.clone()))
                .collect(),
            leaving: terminating.chain(&self.leaving).cloned().collect(),
            hidden: self.hidden.keys().cloned().collect(),
        };
        Snapshot::new(self.policy.clone(), &namespace_cache)
    }

    /// As [`snapshot`](Self::snapshot), but also waits for the labels of each followed namespace:
    /// the clients of an earlier process may hold its objects.
    pub(super) fn first_snapshot(&self) -> Result<Option<Snapshot>, Error> {
        let labels_needed = self.follows() && self.selects();
        for name in self.policy.names().into_iter().filter(|_| labels_needed) {
            let unknown = !self.existing.contains_key(name) && !self.leaving.contains(name);
            match self.followed.get(name) {
                None => return Ok(None),
                Some(Some(fault))
                    if unknown && (self.fails() || !matches!(fault, ApiError::Forbidden(_))) =>
                {
                    return Err(Error::NoLabels(name.to_owned(), fault.clone()));
                }
                Some(_) => {}
            }
        }
        self.snapshot()
    }

    /// Whether a followed name has yet to answer, and so may turn out to be deleted, or back.
    pub(super) fn awaits_names(&self) -> bool {
        let mut names = self.policy.names().into_iter();
        self.follows() && names.any(|name| !self.followed.contains_key(name))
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
        if self.access == DirectoryAccess::Refused && self.has_globs() {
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
        if self.outage.is_some() && self.access != DirectoryAccess::Unasked {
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
