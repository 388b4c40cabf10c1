//! The scope at one moment: a policy applied to what is known of the cluster's namespaces.
//!
//! A namespace is in it when a name or glob covers it, no skip does, and its labels satisfy the
//! selector. Equal inputs give equal snapshots and digests, in any process.

use std::collections::{BTreeMap, BTreeSet};

use corral_api::NamespacePattern;

use crate::Policy;

/// Why a namespace is in the scope, which decides what its 403 means.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Standing {
    /// Given by name.
    Named,
    /// Found by a glob or a selector.
    Matched,
    /// Found by a glob or a selector, and terminating. It leaves the scope once it is deleted.
    Terminating,
    /// Given by name, and seen terminating or deleted: its RoleBindings go with it.
    Leaving,
}

impl Standing {
    pub(crate) fn is_terminating(self) -> bool {
        matches!(self, Self::Terminating | Self::Leaving)
    }
}

/// What is known of the cluster's namespaces.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NamespaceCache {
    /// The labels of each namespace that is known to exist.
    pub labels: BTreeMap<String, BTreeMap<String, String>>,
    /// Namespaces seen terminating or deleted, and not since made again.
    pub leaving: BTreeSet<String>,
    /// Namespaces that were in the scope, and that a 403 now hides. They stay in it, whatever the
    /// selector says, since their labels cannot be read.
    pub hidden: BTreeSet<String>,
}

/// The scope at one moment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Snapshot {
    policy: Policy,
    candidates: BTreeMap<String, Standing>,
    filter_digest: u64,
}

impl Snapshot {
    /// The scope that `policy` chooses from `namespace_cache`.
    pub fn new(mut policy: Policy, namespace_cache: &NamespaceCache) -> Self {
        for patterns in [&mut policy.namespaces, &mut policy.skip_namespaces] {
            patterns.sort();
            patterns.dedup();
        }
        let candidates = candidates(&policy, namespace_cache);
        let words = |patterns: &[NamespacePattern]| -> Vec<String> {
            patterns.iter().map(ToString::to_string).collect()
        };
        let filter_digest = if policy.namespace_selector.is_some() {
            digest(&[candidates.keys().cloned().collect(), Vec::new()])
        } else {
            digest(&[
                [words(&policy.namespaces), policy.always.clone()].concat(),
                words(&policy.skip_namespaces),
            ])
        };
        Self {
            policy,
            candidates,
            filter_digest,
        }
    }

    /// The scope of `policy` with `names` added, in a cluster of which nothing is known. A name
    /// that no namespace can have is left out.
    pub fn of_names(mut policy: Policy, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let names = names.into_iter();
        let patterns = names.filter_map(|name| name.as_ref().parse::<NamespacePattern>().ok());
        policy.namespaces.extend(patterns);
        Self::new(policy, &NamespaceCache::default())
    }

    /// The policy, with the namespaces file's entries among its `namespaces`.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The namespaces to ask. Whether the caller may read each is for the server to say.
    pub fn candidates(&self) -> &BTreeMap<String, Standing> {
        &self.candidates
    }

    /// Whether an object of `namespace` belongs in a filtered cluster-wide stream. Without a
    /// selector the patterns decide, so a new namespace is in before its creation is heard of.
    pub fn contains(&self, namespace: &str) -> bool {
        self.candidates.contains_key(namespace) || self.matches(namespace)
    }

    /// Whether the patterns alone put `namespace` in the scope, whichever namespaces exist.
    pub(crate) fn matches(&self, namespace: &str) -> bool {
        self.policy.namespace_selector.is_none()
            && self.policy.globs().any(|glob| glob.matches(namespace))
            && !self.policy.skips(namespace)
    }

    /// The globs and the skips on which [`matches`](Self::matches) depends.
    pub(crate) fn patterns(&self) -> [Vec<String>; 2] {
        let globs = Vec::from_iter(self.policy.globs().map(ToString::to_string));
        if globs.is_empty() || self.policy.namespace_selector.is_some() {
            return Default::default();
        }
        let skips = self.policy.skip_namespaces.iter().map(ToString::to_string);
        [globs, skips.collect()]
    }

    /// A digest of everything that [`contains`](Self::contains) depends on.
    pub fn filter_digest(&self) -> u64 {
        self.filter_digest
    }
}

fn candidates(policy: &Policy, namespace_cache: &NamespaceCache) -> BTreeMap<String, Standing> {
    let globs: Vec<_> = policy.globs().collect();
    let known = namespace_cache.labels.keys().map(String::as_str);
    let matched = (known.chain(namespace_cache.hidden.iter().map(String::as_str)))
        .filter(|name| globs.iter().any(|glob| glob.matches(name)) && !policy.skips(name))
        .map(|name| match namespace_cache.leaving.contains(name) {
            true => (name, Standing::Terminating),
            false => (name, Standing::Matched),
        });
    let named = policy.names().into_iter().map(|name| {
        if namespace_cache.leaving.contains(name) {
            (name, Standing::Leaving)
        } else {
            (name, Standing::Named)
        }
    });
    let selected = |name: &str| match &policy.namespace_selector {
        Some(selector) if !policy.exempts(name) => (namespace_cache.labels.get(name))
            .map_or(namespace_cache.hidden.contains(name), |l| {
                selector.matches(l)
            }),
        _ => true,
    };
    // Later entries win, so a name outranks a glob.
    let mut candidates = BTreeMap::new();
    for (name, standing) in matched.chain(named).filter(|(name, _)| selected(name)) {
        candidates.insert(name.to_owned(), standing);
    }
    candidates
}

/// FNV-1a, since the standard library's hashers may change between releases.
fn digest(lists: &[Vec<String>]) -> u64 {
    let lines: Vec<_> = lists.iter().map(|list| list.join(",")).collect();
    lines
        .join("\n")
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
        })
}

#[cfg(test)]
mod tests;
