//! What a gateway's rules show one caller of one resource: the union of a window for each rule.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use corral_api::LabelSelector;

use crate::Snapshot;

/// What one rule shows.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Window {
    /// Which namespaces, or which cluster-scoped objects.
    pub homes: Homes,
    /// What an object's labels must also satisfy.
    pub selector: Option<LabelSelector>,
}

/// Namespaces, or the names of cluster-scoped objects.
#[derive(Debug, Clone)]
pub enum Homes {
    /// Every one.
    All,
    /// The namespaces of a scope.
    Scope(Arc<Snapshot>),
    /// These.
    Named(Arc<BTreeSet<String>>),
}

impl Homes {
    /// Whether `home` is among them.
    pub fn contains(&self, home: &str) -> bool {
        match self {
            Self::All => true,
            Self::Scope(scope) => scope.contains(home),
            Self::Named(names) => names.contains(home),
        }
    }

    /// A scope counts by its digest, so a glob is the same however many namespaces it matches.
    fn key(&self) -> (Option<u64>, Option<&BTreeSet<String>>) {
        match self {
            Self::All => (None, None),
            Self::Scope(scope) => (Some(scope.filter_digest()), None),
            Self::Named(names) => (None, Some(names)),
        }
    }
}

impl PartialEq for Homes {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Homes {}

impl Hash for Homes {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

/// Whose credentials read a part.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Reader {
    /// The caller's. Every namespaced object is read so.
    #[default]
    Caller,
    /// The gateway's, for cluster-scoped objects that a rule shares.
    Gateway,
    /// The gateway's, for a Namespace of which the caller is to learn little more than the name.
    Veiled,
}

/// How the selectors of the rules are applied to one part.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Selection<'a> {
    /// There is none to apply.
    Everything,
    /// The server can apply it.
    Upstream(&'a LabelSelector),
    /// It is a union, which no selector can spell, so each object is [looked at](Portion::shows).
    Sifted,
}

/// One caller's share of one resource. The default shows nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Portion {
    /// One for each rule that applies.
    pub windows: Vec<Window>,
    /// The namespaces worth asking, or the one part `""` where the gateway reads the whole cluster.
    pub parts: BTreeMap<String, Reader>,
    /// Whether a binding suggests that the caller may list the whole cluster.
    pub cluster_wide: bool,
}

impl Portion {
    /// Whether an object of `home` with these labels is shown.
    pub fn shows(&self, home: &str, labels: &BTreeMap<String, String>) -> bool {
        (self.windows.iter())
            .filter(|window| window.homes.contains(home))
            .any(|window| window.selector.as_ref().is_none_or(|s| s.matches(labels)))
    }

    /// Whether the rules take nothing away from a caller who may read the whole cluster.
    pub fn is_everything(&self) -> bool {
        let open = |window: &Window| window.homes == Homes::All && window.selector.is_none();
        self.windows.iter().any(open)
    }

    /// How objects are selected in the namespace `part`, or in the whole cluster if that is empty.
    pub fn selection(&self, part: &str) -> Selection<'_> {
        let selectors = Vec::from_iter(self.selectors(part));
        match selectors[..] {
            [] => Selection::Everything,
            _ if self.is_everything() => Selection::Everything,
            _ if !part.is_empty() && selectors.contains(&None) => Selection::Everything,
            [first, ..] if selectors.iter().all(|other| *other == first) => {
                first.map_or(Selection::Everything, Selection::Upstream)
            }
            _ => Selection::Sifted,
        }
    }

    /// Whose credentials read `part`.
    pub fn reader(&self, part: &str) -> Reader {
        self.parts.get(part).copied().unwrap_or_default()
    }

    /// Changes when `parts` are read by somebody else, or through other selectors.
    pub fn digest(&self, parts: &[String]) -> u64 {
        let mut digest = DefaultHasher::new();
        for part in parts {
            let (reader, selection) = (self.reader(part), self.selection(part));
            if (reader, selection) != (Reader::Caller, Selection::Everything) {
                (part, reader).hash(&mut digest);
                self.selectors(part).for_each(|one| one.hash(&mut digest));
            }
        }
        digest.finish()
    }

    /// Whether some window is open on `home`.
    pub fn contains(&self, home: &str) -> bool {
        (self.windows.iter()).any(|window| window.homes.contains(home))
    }

    pub(crate) fn filter_digest(&self) -> u64 {
        let mut digest = DefaultHasher::new();
        self.windows.hash(&mut digest);
        digest.finish()
    }

    fn selectors(&self, part: &str) -> impl Iterator<Item = Option<&LabelSelector>> {
        (self.windows.iter())
            .filter(move |window| part.is_empty() || window.homes.contains(part))
            .map(|window| window.selector.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(rng: &mut fastrand::Rng) -> Window {
        let names = ["a", "b"].into_iter().filter(|_| rng.bool());
        let names = Arc::new(names.map(String::from).collect());
        let selector = [None, Some("x=1"), Some("x=2"), Some("!x")][rng.usize(..4)];
        Window {
            homes: [Homes::All, Homes::Named(names)][rng.usize(..2)].clone(),
            selector: selector.map(|text| text.parse().unwrap()),
        }
    }

    #[test]
    fn however_a_part_is_selected_it_shows_the_union_of_the_windows() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let portion = Portion {
                windows: (0..rng.usize(..4)).map(|_| window(&mut rng)).collect(),
                ..Portion::default()
            };
            for (home, value) in ["a", "b"].map(|home| (home, rng.u8(..3))) {
                let labels = (value > 0).then(|| ("x".to_owned(), value.to_string()));
                let labels = labels.into_iter().collect();
                for part in [home, ""] {
                    let selected = match portion.selection(part) {
                        Selection::Everything => true,
                        Selection::Upstream(selector) => selector.matches(&labels),
                        Selection::Sifted => portion.shows(home, &labels),
                    };
                    let served = selected && portion.contains(home);
                    assert_eq!(served, portion.shows(home, &labels), "{portion:?}");
                }
            }
        }
    }
}
