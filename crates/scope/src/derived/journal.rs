//! Derived definitions as a store with a history, so that they can be listed and then watched.
//!
//! Each change has a revision of its own. A watch resumes only from a revision that this journal
//! gave out and still remembers; any other, such as one from before a restart, is expired.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use corral_api::{Freshness, Revision, Status};
use serde_json::Value;

use super::Definition;

/// How many changes are remembered.
const CAPACITY: usize = 1024;

/// A definition at one revision.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    definition: Arc<Definition>,
    revision: Revision,
    generation: u64,
}

impl Entry {
    /// The object's name.
    pub fn name(&self) -> String {
        self.definition.name()
    }

    /// The revision of its last change.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// The object's `metadata`.
    pub fn metadata(&self) -> Value {
        self.definition.metadata(self.revision, self.generation)
    }

    /// The whole CustomResourceDefinition, as an item of a list.
    pub fn object(&self) -> serde_json::Result<Value> {
        self.definition.object(self.metadata())
    }
}

/// What happened to a definition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "these are the types of watch events")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

/// One event.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    /// What happened.
    pub kind: ChangeKind,
    /// The definition afterwards, or as it last was.
    pub entry: Entry,
}

/// The definitions that there are, and their latest changes.
#[derive(Debug, Clone)]
pub struct Journal {
    entries: BTreeMap<String, Entry>,
    /// The revision before the first of `changes`.
    base: Revision,
    changes: VecDeque<Change>,
}

impl Journal {
    /// A journal that begins at `revision`, with `definitions`.
    ///
    /// They take the revisions leading up to it, so a client that was cut off while it was being
    /// sent them cannot resume as if it had them all.
    pub fn new(definitions: BTreeMap<String, Definition>, revision: Revision) -> Self {
        let numbered = definitions.into_iter().rev().zip(0..);
        let entries = numbered.map(|((name, definition), back)| {
            let entry = Entry {
                definition: Arc::new(definition),
                revision: Revision(revision.0.saturating_sub(back)).max(Revision::ORIGIN),
                generation: 1,
            };
            (name, entry)
        });
        Self {
            entries: entries.collect(),
            base: revision,
            changes: VecDeque::new(),
        }
    }

    /// The revision of the present state.
    pub fn head(&self) -> Revision {
        let last = self.changes.back();
        last.map_or(self.base, |change| change.entry.revision)
    }

    /// The definition called `name`.
    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.entries.get(name)
    }

    /// Every definition, by name, unless the present state is not what `freshness` asks for.
    pub fn read(&self, freshness: Freshness) -> Result<impl Iterator<Item = &Entry>, Status> {
        match freshness {
            Freshness::AtLeast(revision) if revision > self.head() => Err(unknown(revision)),
            Freshness::Exact(revision) if revision != self.head() => Err(unknown(revision)),
            _ => Ok(self.entries.values()),
        }
    }

    /// The changes after `revision`, in order.
    pub fn since(&self, revision: Revision) -> Result<impl Iterator<Item = &Change>, Status> {
        let of = |change: &Change| change.entry.revision;
        match self.changes.binary_search_by_key(&revision, of) {
            Ok(index) => Ok(self.changes.range(index + 1..)),
            Err(_) if revision == self.base => Ok(self.changes.range(..)),
            Err(_) => Err(unknown(revision)),
        }
    }

    /// The names under which the journal and `definitions` differ.
    pub fn differences(&self, definitions: &BTreeMap<String, Definition>) -> Vec<String> {
        let gone = self.entries.keys();
        let gone = gone.filter(|name| !definitions.contains_key(*name));
        let changed = definitions.iter().filter_map(|(name, definition)| {
            let known = self.entries.get(name).map(|entry| &*entry.definition);
            (known != Some(definition)).then_some(name)
        });
        gone.chain(changed).cloned().collect()
    }

    /// Records how `definitions` differ, at revisions that end at the `store`'s.
    ///
    /// Changes that do not fit below it are left for a later call. With no word of the store, or
    /// one that is behind the journal, revisions simply count on.
    pub fn record(
        &mut self,
        mut definitions: BTreeMap<String, Definition>,
        store: Option<Revision>,
    ) {
        let names = self.differences(&definitions);
        let (head, count) = (self.head().0, names.len() as u64);
        let last = store.map(|store| store.0).filter(|store| *store >= head);
        let last = last.unwrap_or(head + count);
        let first = last.saturating_sub(count).max(head) + 1;
        for (name, revision) in names.into_iter().zip(first..=last) {
            let definition = definitions.remove(&name);
            self.apply(name, definition, Revision(revision));
        }
        let excess = self.changes.len().saturating_sub(CAPACITY);
        if let Some(forgotten) = self.changes.drain(..excess).next_back() {
            self.base = forgotten.entry.revision;
        }
    }

    fn apply(&mut self, name: String, definition: Option<Definition>, revision: Revision) {
        let (kind, definition, generation) = match (self.entries.remove(&name), definition) {
            (None, Some(new)) => (ChangeKind::Added, Arc::new(new), 1),
            (Some(old), Some(new)) => (ChangeKind::Modified, Arc::new(new), old.generation + 1),
            (Some(old), None) => (ChangeKind::Deleted, old.definition, old.generation),
            (None, None) => return,
        };
        let entry = Entry {
            definition,
            revision,
            generation,
        };
        if kind != ChangeKind::Deleted {
            self.entries.insert(name, entry.clone());
        }
        self.changes.push_back(Change { kind, entry });
    }
}

fn unknown(revision: Revision) -> Status {
    Status::expired(format!(
        "resource version {revision} is not one that this view holds; list again without it"
    ))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// A definition for each key, whose content is the value.
    fn state(contents: impl IntoIterator<Item = (u16, u8)>) -> BTreeMap<String, Definition> {
        let definitions = contents.into_iter().map(|(key, content)| Definition {
            plural: key.to_string(),
            kind: content.to_string(),
            ..Definition::default()
        });
        definitions.map(|d| (d.name(), d)).collect()
    }

    fn revisions(journal: &Journal, after: u64) -> Result<Vec<u64>, u16> {
        let changes = journal.since(Revision(after)).map_err(|s| s.code)?;
        Ok(changes.map(|change| change.entry.revision.0).collect())
    }

    #[test]
    fn changes_end_at_the_stores_revision_and_never_pass_it() {
        let mut journal = Journal::new(state([]), Revision(10));
        journal.record(state([(1, 0), (2, 0)]), Some(Revision(20)));
        assert_eq!(revisions(&journal, 10), Ok(vec![19, 20]));
        journal.record(state([]), Some(Revision(21)));
        assert_eq!(revisions(&journal, 20), Ok(vec![21]));
        journal.record(state([]), Some(Revision(30)));
        assert_eq!(revisions(&journal, 20), Ok(vec![21, 30]));
    }

    #[test]
    fn a_revision_that_was_never_given_out_or_is_forgotten_is_expired() {
        let mut journal = Journal::new(state([(1, 0), (2, 0)]), Revision(10));
        journal.record(state([(1, 0)]), Some(Revision(20)));
        for revision in [9, 15, 21] {
            assert_eq!(revisions(&journal, revision), Err(410));
        }
        journal.record(state((1..=1025).map(|key| (key, 0))), None);
        assert_eq!(revisions(&journal, 10), Err(410));
        assert_eq!(revisions(&journal, 20).unwrap().len(), CAPACITY);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_list_with_the_changes_since_is_the_present_state(
            steps in prop::collection::vec(
                (prop::collection::btree_map(0..6u16, 0..3u8, 0..6), prop::option::of(1..60u64)),
                1..12,
            ),
        ) {
            let mut journal = Journal::new(state([(0, 0)]), Revision(5));
            let mut lists = Vec::new();
            for (contents, store) in steps {
                lists.push((journal.head(), journal.entries.clone()));
                journal.record(state(contents.clone()), store.map(Revision));
                prop_assert!(store.is_some() || journal.differences(&state(contents)).is_empty());
            }
            for (mut seen, mut cache) in lists {
                for Change { kind, entry } in journal.since(seen).unwrap() {
                    prop_assert!(entry.revision > seen);
                    seen = entry.revision;
                    let before = match kind {
                        ChangeKind::Deleted => cache.remove(&entry.name()),
                        _ => cache.insert(entry.name(), entry.clone()),
                    };
                    prop_assert_eq!(before.is_none(), *kind == ChangeKind::Added);
                }
                prop_assert_eq!(&cache, &journal.entries);
            }
        }
    }
}
