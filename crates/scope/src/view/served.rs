//! Which namespaces each identity has been served, so that a 403 never shortens a later list.
//!
//! A glob or selector may match namespaces in which the caller has no rights, and those are left
//! out. But once a client holds a namespace's objects, a list without them reads as their deletion.

use std::collections::{BTreeMap, BTreeSet};

use corral_api::GroupResource;
use serde::{Deserialize, Serialize};

use super::{key::ViewKey, layout::Layout, state::Readable};
use crate::{Snapshot, Standing, watch::Safeguard};

/// Marks a resource that was read one name at a time. A right on one name says nothing of the rest.
const BY_NAME: &str = " by name";

/// The record of what was served from the namespaces that a glob or selector found.
///
/// Invariants:
/// - Only namespaces with [`Standing::Matched`] are kept. A named one is required anyway, and a
///   terminating one loses its RoleBindings for a good reason.
/// - An entry is removed only by [`follow`](Self::follow), never because of a 403.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Served {
    /// The resources that were served, by namespace and then by identity.
    namespaces: BTreeMap<String, BTreeMap<String, BTreeSet<String>>>,
    /// The namespaces that count as served for every identity and resource.
    #[serde(skip)]
    presumed: BTreeSet<String>,
}

impl Served {
    /// Counts every namespace that `scope` has found as served, to everybody.
    pub fn presume_all(&mut self, scope: &Snapshot) {
        self.presumed = scope.candidates().keys().cloned().collect();
        self.follow(scope);
    }

    /// Whether a 403 from `shard` fails a read of this view by `identity`.
    pub fn requires(&self, identity: &str, key: &ViewKey, layout: &Layout, shard: &str) -> bool {
        let has = |resource: String| self.has(identity, &resource, shard);
        layout.always_requires(shard)
            || (layout.requires_once_served(shard)
                && (has(entry(key)) || has(key.resource.to_string()))
                && Safeguard::ServedStaysRequired.holds())
    }

    /// Whether a read that found `readable` left out a shard that is required by now. Another read
    /// may have served that shard in the meantime.
    pub fn misses(
        &self,
        identity: &str,
        key: &ViewKey,
        layout: &Layout,
        readable: &Readable,
    ) -> bool {
        (readable.iter())
            .any(|(shard, readable)| !readable && self.requires(identity, key, layout, shard))
    }

    /// Records that the objects of `shards` go to `identity`, where the shard `""` is the whole
    /// view. Returns whether the record changed.
    pub fn record<'a>(
        &mut self,
        identity: &str,
        key: &ViewKey,
        layout: &'a Layout,
        shards: impl IntoIterator<Item = &'a str>,
    ) -> bool {
        let namespaces = shards.into_iter().flat_map(|shard| {
            let all = shard.is_empty().then(|| layout.spec.shards.keys());
            all.into_iter().flatten().map(String::as_str).chain([shard])
        });
        let matched = namespaces.filter(|namespace| layout.requires_once_served(namespace));
        self.add(identity, &entry(key), matched)
    }

    /// A namespaced resource that `identity` has listed in `namespace`, if there is one.
    pub fn any_listed(&self, identity: &str, namespace: &str) -> Option<GroupResource> {
        let mut resources = self.resources(identity, namespace);
        let name = resources.find(|name| !name.ends_with(BY_NAME) && *name != "namespaces")?;
        let (resource, group) = name.split_once('.').unwrap_or((name, ""));
        Some(GroupResource::new(group, resource))
    }

    fn add<'a>(
        &mut self,
        identity: &str,
        resource: &str,
        namespaces: impl IntoIterator<Item = &'a str>,
    ) -> bool {
        let mut changed = false;
        for namespace in namespaces {
            if !self.has(identity, resource, namespace) {
                let identities = self.namespaces.entry(namespace.into()).or_default();
                let resources = identities.entry(identity.into()).or_default();
                changed |= resources.insert(resource.into());
            }
        }
        changed
    }

    fn has(&self, identity: &str, resource: &str, namespace: &str) -> bool {
        self.presumed.contains(namespace)
            || (self.resources(identity, namespace)).any(|served| served == resource)
    }

    fn resources(&self, identity: &str, namespace: &str) -> impl Iterator<Item = &String> {
        let identities = self.namespaces.get(namespace);
        let resources = identities.and_then(|identities| identities.get(identity));
        resources.into_iter().flatten()
    }

    /// Every namespace from which anything was served.
    pub fn namespaces(&self) -> impl Iterator<Item = &String> {
        self.namespaces.keys()
    }

    /// Forgets the namespaces that have left `scope` or are terminating. Returns whether any
    /// recorded one was among them.
    pub fn follow(&mut self, scope: &Snapshot) -> bool {
        let stays = |name: &String| scope.candidates().get(name) == Some(&Standing::Matched);
        let before = self.namespaces.len();
        self.presumed.retain(stays);
        self.namespaces.retain(|name, _| stays(name));
        self.namespaces.len() != before
    }
}

fn entry(key: &ViewKey) -> String {
    let suffix = if key.name.is_empty() { "" } else { BY_NAME };
    format!("{}{suffix}", key.resource)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{NamespaceCache, Policy};

    fn scope(existing: &[&str], terminating: &[&str]) -> Snapshot {
        let policy = Policy {
            namespaces: vec!["*".parse().unwrap()],
            ..Policy::default()
        };
        let namespace_cache = NamespaceCache {
            labels: BTreeMap::from_iter(existing.iter().map(|n| (n.to_string(), [].into()))),
            leaving: terminating.iter().map(ToString::to_string).collect(),
            ..NamespaceCache::default()
        };
        Snapshot::new(policy, &namespace_cache)
    }

    #[test]
    fn a_namespace_is_forgotten_only_when_it_leaves_or_terminates() {
        let (mut recorded, mut presumed) = (Served::default(), Served::default());
        assert!(recorded.add("me", "pods", ["a", "b", "c"]));
        assert!(!recorded.add("me", "pods", ["a"]));
        presumed.presume_all(&scope(&["a", "b", "c"], &[]));
        for mut served in [recorded, presumed] {
            served.follow(&scope(&["a", "b", "d"], &["b"]));
            let held = ["a", "b", "c", "d"].map(|name| served.has("me", "pods", name));
            assert_eq!(held, [true, false, false, false]);
        }
    }
}
