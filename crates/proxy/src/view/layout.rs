//! The upstream requests that make up one view, for one caller, at one moment.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use corral_api::{FieldSelector, Query, Target};
use corral_scope::{Membership, OnForbidden, Parts, Reader, Snapshot, Standing, View};

use super::sieve;

/// How a view is cut into parts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Split {
    /// Not at all: the caller may read the whole cluster, and we filter.
    Whole,
    /// A request in each namespace.
    ByNamespace,
    /// A request for each name, which `resourceNames` can allow.
    ByName,
    /// A GET and a watch of each Namespace, which is all that a Role can allow.
    NamespaceObjects,
}

/// The parts of one view.
#[derive(Debug)]
pub(super) struct Layout {
    pub(super) split: Split,
    pub(super) scope: Arc<Snapshot>,
    /// In the server's order.
    pub(super) parts: Arc<[String]>,
    /// Changes when a gateway's rules show other objects of the same parts.
    pub(super) rules_digest: u64,
}

impl Layout {
    pub(super) fn new(view: &View, cluster_wide: bool, scope: Arc<Snapshot>) -> Self {
        let mut namespaces: Vec<_> = scope.candidates().keys().cloned().collect();
        let (split, parts) = match view {
            View::Names(names) => (Split::ByName, names.clone()),
            _ if cluster_wide || *view == View::Shared => (Split::Whole, vec![String::new()]),
            View::Namespaces => (Split::NamespaceObjects, namespaces),
            _ => {
                // The store sorts by `namespace/name`, so `a-b` comes before `a`.
                namespaces.sort_by_cached_key(|namespace| format!("{namespace}/"));
                (Split::ByNamespace, namespaces)
            }
        };
        Self {
            rules_digest: scope.portion().map_or(0, |portion| portion.digest(&parts)),
            split,
            scope,
            parts: parts.into(),
        }
    }

    /// The connections for its watches. A narrow window slows a large event from a distant
    /// server, so it is only for views where wider ones could hold much memory.
    pub(super) fn watch_lane(&self) -> corral_upstream::Lane {
        const MOST_WIDE: usize = 16;
        match self.parts.len() {
            ..=MOST_WIDE => corral_upstream::Lane::Long,
            _ => corral_upstream::Lane::Narrow,
        }
    }

    pub(super) fn membership(&self) -> Membership<'_> {
        match self.split {
            Split::Whole => Membership::Filtered(self.scope.filter_digest()),
            _ => Membership::Parts(&self.parts),
        }
    }

    /// The scope, where what comes from upstream has to be filtered by it.
    pub(super) fn filter(&self) -> Option<Arc<Snapshot>> {
        (self.split == Split::Whole).then(|| self.scope.clone())
    }

    /// Whether a gateway's index proposes no namespace. The server refuses such a read best.
    pub(super) fn is_hopeless(&self) -> bool {
        self.scope.portion().is_some() && self.split == Split::ByNamespace && self.parts.is_empty()
    }

    /// The one part that `query` selects, if it does.
    fn selected(&self, query: &Query) -> Option<&String> {
        let field = if self.split == Split::ByNamespace {
            "metadata.namespace"
        } else {
            "metadata.name"
        };
        let selector: FieldSelector = query.text("fieldSelector").parse().ok()?;
        let wanted = selector.required(field)?;
        self.parts.iter().find(|part| *part == wanted)
    }

    /// How many parts a request with `query` has to read.
    pub(super) fn breadth(&self, query: &Query) -> usize {
        self.selected(query).map_or(self.parts.len(), |_| 1)
    }

    /// The parts that a request with `query` has to read: all, unless it selects just one.
    pub(super) fn parts_for(&self, query: &Query) -> Parts {
        let selected = self.selected(query);
        let names = selected.map_or_else(|| self.parts.clone(), |part| [part.clone()].into());
        let mut digest = DefaultHasher::new();
        (
            self.split,
            &names,
            self.rules_digest,
            self.filter().map(|scope| scope.filter_digest()),
        )
            .hash(&mut digest);
        Parts {
            names,
            filter: self.filter(),
            digest: digest.finish(),
            counted: false,
        }
    }

    /// Whose credentials read `part`.
    pub(super) fn reader(&self, part: &str) -> Reader {
        let portion = self.scope.portion();
        portion.map_or(Reader::Caller, |portion| portion.reader(part))
    }

    /// Whether `part` is a Namespace that is read by GET, since its reader may not list.
    pub(super) fn is_by_get(&self, part: &str) -> bool {
        self.split == Split::NamespaceObjects && self.reader(part) == Reader::Caller
    }

    /// Whether `part` was asked for by name, and not merely matched.
    pub(super) fn is_named(&self, part: &str) -> bool {
        self.split == Split::ByName || self.scope.candidates().get(part) == Some(&Standing::Named)
    }

    /// Whether a 403 from `part` fails the whole read.
    pub(super) fn requires(&self, part: &str) -> bool {
        self.split == Split::Whole
            || (self.scope.policy().on_forbidden == OnForbidden::Fail && self.is_named(part))
    }

    /// The path and query with which to list or watch `part`.
    pub(super) fn uri(&self, target: &Target, part: &str, query: Query) -> String {
        let (root, resource) = (target.group_version().path(), &target.resource.resource);
        let query = match self.scope.portion() {
            Some(portion) => sieve::narrow(portion, part, query),
            None => query,
        };
        let by_name = |query: Query| {
            let selector =
                FieldSelector::narrow(query.text("fieldSelector"), "metadata.name", part);
            query.with("fieldSelector", selector)
        };
        match self.split {
            Split::Whole => format!("{root}/{resource}?{query}"),
            Split::ByNamespace => format!("{root}/namespaces/{part}/{resource}?{query}"),
            _ if self.is_by_get(part) => {
                format!("{root}/watch/namespaces/{part}?{}", by_name(query))
            }
            Split::ByName | Split::NamespaceObjects => {
                format!("{root}/{resource}?{}", by_name(query))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use corral_scope::Policy;

    use super::*;

    fn layout(view: &View) -> Layout {
        Layout::new(
            view,
            false,
            Snapshot::of_names(Policy::default(), ["a", "a-b", "a0"]).into(),
        )
    }

    #[test]
    fn parts_are_in_the_order_of_the_stores_keys() {
        assert_eq!(*layout(&View::Namespaced).parts, ["a-b", "a", "a0"]);
        assert_eq!(*layout(&View::Namespaces).parts, ["a", "a-b", "a0"]);
    }

    #[test]
    fn a_selector_on_the_namespace_only_ever_narrows() {
        let parts = |selector| {
            let query = Query::default().with("fieldSelector", selector);
            layout(&View::Namespaced).parts_for(&query).names.to_vec()
        };
        assert_eq!(parts("metadata.namespace=a"), ["a"]);
        assert_eq!(parts("metadata.namespace=outside"), ["a-b", "a", "a0"]);
        assert_eq!(parts("metadata.namespace!=a"), ["a-b", "a", "a0"]);
    }
}
