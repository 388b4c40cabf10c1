//! Holds what a client was told against the truth. A list must be exactly the scope's objects at
//! its version, an event exactly the next of its namespace, and a bookmark may pass over nothing.

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::truth::{Objects, Truth, namespace_of};

/// How much has been checked.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) lists: usize,
    pub(super) events: usize,
    pub(super) bookmarks: usize,
}

/// The audit of one client. It takes entries as the informer program's journal has them.
pub(super) struct Audit {
    truth: Truth,
    scope: Vec<String>,
    /// For each namespace, the revision up to which the client has everything.
    cursors: BTreeMap<String, u64>,
    /// Entries that the truth may not have caught up with.
    pending: VecDeque<Value>,
}

impl Audit {
    pub(super) fn new(truth: &Truth, scope: &[String]) -> Self {
        Self {
            truth: truth.clone(),
            scope: scope.to_vec(),
            cursors: BTreeMap::new(),
            pending: VecDeque::new(),
        }
    }

    /// Checks `entries`, or keeps them for the next call.
    pub(super) fn take(
        &mut self,
        entries: impl IntoIterator<Item = Value>,
        tally: &mut Tally,
    ) -> Result<()> {
        self.pending.extend(entries);
        let known = Some(self.truth.revision());
        while let Some(entry) = self
            .pending
            .pop_front_if(|entry| entry["version"].as_u64() <= known)
        {
            let version = entry["version"]
                .as_u64()
                .context("an entry has no version")?;
            match entry["type"].as_str() {
                Some("LIST") => self
                    .list(version, &entry["objects"])
                    .map(|()| tally.lists += 1),
                Some("BOOKMARK") => self.bookmark(version).map(|()| tally.bookmarks += 1),
                _ => self.event(version, &entry).map(|()| tally.events += 1),
            }?;
        }
        Ok(())
    }

    /// Whether all that the client was told has been checked, and it has heard of every namespace
    /// since `revision`.
    pub(super) fn has_passed(&self, revision: u64) -> bool {
        self.pending.is_empty() && self.cursors.values().min() > Some(&revision)
    }

    fn list(&mut self, version: u64, objects: &Value) -> Result<()> {
        let listed =
            serde_json::from_value::<Option<Objects>>(objects.clone())?.unwrap_or_default();
        listed.keys().try_for_each(|key| self.check_scope(key))?;
        let real = self.truth.objects_at(version, &self.scope);
        let missing = Vec::from_iter(real.keys().filter(|key| !listed.contains_key(*key)));
        ensure!(
            missing.is_empty(),
            "a short list: at {version} it lacks {missing:?}"
        );
        ensure!(
            listed == real,
            "the list at {version} is {listed:?}, not {real:?}"
        );
        self.cursors = self
            .scope
            .iter()
            .map(|name| (name.clone(), version))
            .collect();
        Ok(())
    }

    fn event(&mut self, version: u64, entry: &Value) -> Result<()> {
        let key = entry["key"].as_str().unwrap_or_default();
        self.check_scope(key)?;
        let namespace = namespace_of(key);
        let cursor = self
            .cursors
            .get_mut(namespace)
            .context("an event came before any list")?;
        ensure!(
            version > *cursor,
            "a repeated event: {entry} came after {cursor}"
        );
        match self.truth.next(namespace, *cursor) {
            Some(due) if due.revision < version => {
                bail!("a lost event: {entry} came in place of {due:?}")
            }
            Some(due)
                if (&*due.key, due.revision, due.deleted)
                    == (key, version, entry["type"] == "DELETED") =>
            {
                *cursor = version
            }
            due => bail!("an event that never happened: {entry}, where {due:?} was due"),
        }
        Ok(())
    }

    fn bookmark(&self, version: u64) -> Result<()> {
        for (namespace, cursor) in &self.cursors {
            if let Some(due) = self.truth.next(namespace, *cursor) {
                ensure!(
                    due.revision > version,
                    "a lost event: a bookmark at {version} passed over {due:?}"
                );
            }
        }
        Ok(())
    }

    fn check_scope(&self, key: &str) -> Result<()> {
        let in_scope = self.scope.iter().any(|name| name == namespace_of(key));
        ensure!(in_scope, "{key} is outside the scope");
        Ok(())
    }
}
