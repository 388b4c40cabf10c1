//! The scope at one moment: a policy applied to what is known of the cluster's namespaces.
//!
//! A namespace is in it when a name or glob covers it, no skip does, and its labels satisfy the
//! selector. Equal inputs give equal snapshots and digests, in any process.

use std::collections::{BTreeMap, BTreeSet};

use corral_api::NamespacePattern;

use crate::{Policy, Portion};

/// Why a namespace is in the scope, which decides what its 403 means.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Standing {
    /// Given by name.
    Named,
    /// Found by a glob or a selector. It stays while it terminates, and goes when it is deleted.
    Matched,
    /// Given by name, and seen terminating or deleted: its RoleBindings go with it.
    Leaving,
}

/// What is known of the cluster's namespaces.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Census {
    /// The labels of each namespace that is known to exist.
    pub labels: BTreeMap<String, BTreeMap<String, String>>,
    /// Namespaces seen terminating or deleted, and not since made again.
    pub leaving: BTreeSet<String>,
}

/// The scope at one moment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Snapshot {
    policy: Policy,
    candidates: BTreeMap<String, Standing>,
    filter_digest: u64,
    portion: Option<Portion>,
}

impl Snapshot {
    /// The scope that `policy` chooses from `census`.
    pub fn new(mut policy: Policy, census: &Census) -> Self {
        for patterns in [&mut policy.namespaces, &mut policy.skip_namespaces] {
            patterns.sort();
            patterns.dedup();
        }
        let candidates = candidates(&policy, census);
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
            portion: None,
        }
    }

    /// The scope in which a gateway's caller sees one resource.
    pub fn of_portion(portion: Portion) -> Self {
        let names = portion.parts.keys().filter(|name| !name.is_empty());
        Self {
            policy: Policy::default(),
            candidates: names
                .map(|name| (name.clone(), Standing::Matched))
                .collect(),
            filter_digest: portion.filter_digest(),
            portion: Some(portion),
        }
    }

    /// What the rules of a gateway say, if this is the scope of one of its callers.
    pub fn portion(&self) -> Option<&Portion> {
        self.portion.as_ref()
    }

    /// The scope of `policy` with `names` added, in a cluster of which nothing is known. A name
    /// that no namespace can have is left out.
    pub fn of_names(mut policy: Policy, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let names = names.into_iter();
        let patterns = names.filter_map(|name| name.as_ref().parse::<NamespacePattern>().ok());
        policy.namespaces.extend(patterns);
        Self::new(policy, &Census::default())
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
        if let Some(portion) = &self.portion {
            return portion.contains(namespace);
        }
        self.candidates.contains_key(namespace)
            || (self.policy.namespace_selector.is_none()
                && self.policy.globs().any(|glob| glob.matches(namespace))
                && !self.policy.skips(namespace))
    }

    /// A digest of everything that [`contains`](Self::contains) depends on.
    pub fn filter_digest(&self) -> u64 {
        self.filter_digest
    }
}

fn candidates(policy: &Policy, census: &Census) -> BTreeMap<String, Standing> {
    let globs: Vec<_> = policy.globs().collect();
    let known = census.labels.keys().map(String::as_str);
    let matched = known
        .filter(|name| globs.iter().any(|glob| glob.matches(name)) && !policy.skips(name))
        .map(|name| (name, Standing::Matched));
    let named = policy.names().into_iter().map(|name| {
        if census.leaving.contains(name) {
            (name, Standing::Leaving)
        } else {
            (name, Standing::Named)
        }
    });
    let selected = |name: &str| match &policy.namespace_selector {
        Some(selector) if !policy.exempts(name) => {
            census.labels.get(name).is_some_and(|l| selector.matches(l))
        }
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
