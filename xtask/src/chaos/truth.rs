//! What really happened to the ConfigMaps, by etcd's own account.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use corral_testkit::{Change, Store};

/// Objects by `namespace/name`, with their versions.
pub(super) type Objects = BTreeMap<String, u64>;

/// Every change so far, in order. Clones share it.
#[derive(Clone, Default)]
pub(super) struct Truth(Arc<Mutex<Vec<Change>>>);

impl Truth {
    /// Follows `store` for as long as it runs.
    pub(super) fn follow(store: &Store) -> Self {
        let (truth, changes) = (Self::default(), store.changes("configmaps"));
        let shared = truth.clone();
        std::thread::spawn(move || changes.for_each(|change| shared.changes().push(change)));
        truth
    }

    fn changes(&self) -> MutexGuard<'_, Vec<Change>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn count(&self) -> usize {
        self.changes().len()
    }

    /// The revision up to which all is known.
    pub(super) fn revision(&self) -> u64 {
        self.changes().last().map_or(0, |change| change.revision)
    }

    /// What `namespaces` held at `revision`.
    pub(super) fn objects_at(&self, revision: u64, namespaces: &[String]) -> Objects {
        let changes = self.changes();
        let mut latest = BTreeMap::new();
        for change in changes
            .iter()
            .take_while(|change| change.revision <= revision)
        {
            latest.insert(change.key.as_str(), change);
        }
        let in_scope = |key| namespaces.iter().any(|name| name == namespace_of(key));
        (latest.into_iter())
            .filter(|(key, change)| !change.deleted && in_scope(key))
            .map(|(key, change)| (key.to_owned(), change.revision))
            .collect()
    }

    /// The first change in `namespace` after `revision`.
    pub(super) fn next(&self, namespace: &str, revision: u64) -> Option<Change> {
        let changes = self.changes();
        let mut later =
            changes[changes.partition_point(|change| change.revision <= revision)..].iter();
        later
            .find(|change| namespace_of(&change.key) == namespace)
            .cloned()
    }
}

pub(super) fn namespace_of(key: &str) -> &str {
    key.split_once('/').map_or("", |(namespace, _)| namespace)
}
