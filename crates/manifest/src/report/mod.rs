//! What confining did, as the passes record it. The request and the terminal summary are two
//! renderings of this one record, and in both the input's text stays text.

mod cluster_writers;
mod conversion;
mod escapes;
mod record;
mod request;
mod selection;
mod summary;
mod text;
mod wording;

use std::collections::{BTreeMap, BTreeSet};

use corral_rbac::{Catalog, Right, Rights};

pub use escapes::Verdict;
pub use summary::{Line, Tone};
pub use text::{block, code, plural, printable};
pub(crate) use wording::{Caution, Dropped, Reason};

use crate::{
    Object, Subject,
    confine::{Options, Selection},
};

/// The label on generated objects. Its value is the install's namespace.
pub(crate) const INSTALL_LABEL: &str = "kube-corral/install";

/// One subject's rights, before and after.
#[derive(Debug, Default)]
struct Holder {
    /// What the input granted cluster-wide.
    before: Rights,
    /// Granted throughout the scope by the tenant.
    hers: Rights,
    /// Granted throughout the scope by the admin.
    scoped: Rights,
    cluster: Rights,
    /// Granted in one namespace by the admin.
    local: BTreeMap<String, Rights>,
}

/// Objects by kind and name, with the namespaces in which each stands.
type Items = BTreeMap<String, BTreeMap<String, BTreeSet<String>>>;

/// What was asked for, kept and dropped.
#[derive(Debug, Default)]
pub struct Report {
    options: Options,
    assumed: bool,
    /// Whether OLM applies the tenant's part.
    is_bundle: bool,
    catalog: Catalog,
    holders: BTreeMap<Subject, Holder>,
    /// What flags grant to the tenant herself.
    given: BTreeMap<Subject, Rights>,
    asks: BTreeMap<Reason, Items>,
    left_out: BTreeMap<Reason, Items>,
    dropped: BTreeMap<Dropped, BTreeMap<Option<Subject>, Rights>>,
    /// Roles that we could not read, and whether they are still bound.
    unread: BTreeMap<(String, bool), BTreeSet<Subject>>,
    /// Aggregated roles that stay bound cluster-wide.
    growing: BTreeSet<(Subject, String)>,
    /// Workloads outside the scope, and the accounts there that they use but the input doesn't make.
    borrowed: BTreeSet<(String, Subject)>,
    unlimited_webhooks: BTreeMap<String, BTreeSet<String>>,
    cautions: BTreeMap<Caution, BTreeSet<String>>,
    /// Bindings that must not outlive the conversion: the namespace, if any, and the name.
    stale: BTreeSet<(Option<String>, String)>,
    escapes: Vec<escapes::Escape>,
    /// The name of the bindings that each `grant` keeps, and its own rights.
    pub(crate) keepers: BTreeMap<String, Rights>,
    pub(crate) tenant_objects: usize,
    pub(crate) sidecars: Vec<String>,
    pub(crate) snippets: BTreeMap<String, Vec<Subject>>,
    pub(crate) existing_role_needs: Rights,
    pub(crate) to_add_by_hand: Vec<Object>,
    pub(crate) offers_custom_resources: bool,
    pub(crate) applies_twice: bool,
}

impl Report {
    /// A line for each thing that `--no-cluster-objects` cost, and that the user must accept.
    pub fn losses(&self) -> Vec<String> {
        if !self.options.no_cluster_objects {
            return Vec::new();
        }
        let needed = self
            .left_out
            .iter()
            .filter(|(reason, _)| !reason.is_optional());
        let mut losses: Vec<_> = needed.flat_map(|(_, items)| text::items(items)).collect();
        for (why, rights) in self.dropped.iter().filter(|(why, _)| why.is_loss()) {
            let empty = if *why == Dropped::Empty {
                " (lists come back empty)"
            } else {
                ""
            };
            for (who, rights) in self.alike(rights) {
                losses.extend(
                    text::rules(rights)
                        .iter()
                        .map(|rule| format!("{who}: {rule}{empty}")),
                );
            }
        }
        losses.iter().map(|loss| printable(loss)).collect()
    }

    /// Lists for deletion the bindings that an `earlier` output held and the `current` one lacks.
    pub fn supersede<'a>(&mut self, earlier: &[Object], current: impl Iterator<Item = &'a Object>) {
        let current: BTreeSet<_> = current.map(Object::to_string).collect();
        let bindings = earlier.iter().filter(|object| object.is_binding());
        bindings
            .filter(|binding| !current.contains(&binding.to_string()))
            .for_each(|binding| self.replace(binding));
    }

    /// How many objects the admin is asked for.
    pub fn asked(&self) -> usize {
        self.asks.values().map(text::count).sum()
    }

    pub(crate) fn new(options: &Options, assumed: bool) -> Self {
        Self {
            options: options.clone(),
            assumed,
            ..Self::default()
        }
    }

    /// Makes this the report of a bundle of `size` objects, in which the admin is asked only for
    /// `asks`. `parts` stood in for its CSV, and never exist under those names.
    pub(crate) fn make_bundle<'a>(
        &mut self,
        size: usize,
        parts: &[Object],
        asks: impl Iterator<Item = (&'a Object, Reason)>,
    ) {
        (self.is_bundle, self.tenant_objects, self.applies_twice) = (true, size, false);
        self.stale
            .retain(|(_, name)| parts.iter().all(|part| part.name() != name));
        self.cautions
            .retain(|caution, _| !matches!(caution, Caution::NotHerNamespace | Caution::Shared));
        self.asks.clear();
        asks.for_each(|(object, reason)| self.ask(object, reason));
    }

    /// The namespaces that the install acts in.
    fn reach(&self) -> Vec<String> {
        if self.options.cluster_wide {
            vec!["every namespace".into()]
        } else {
            let selected = self.options.selection.iter().map(Selection::describe);
            self.options.scope().into_iter().chain(selected).collect()
        }
    }

    /// Each set of rights that an admin grants to anybody.
    pub(crate) fn granted_by_admin(&self) -> impl Iterator<Item = &Rights> {
        self.holders.values().flat_map(|holder| {
            holder
                .local
                .values()
                .chain([&holder.scoped, &holder.cluster])
        })
    }

    /// Subjects with the same value named together, in the order of their names.
    fn alike<'a, S, T>(&self, all: impl IntoIterator<Item = (S, T)>) -> Vec<(String, T)>
    where
        S: Into<Option<&'a Subject>>,
        T: Ord,
    {
        let mut groups = BTreeMap::<T, Vec<String>>::new();
        for (subject, value) in all {
            groups.entry(value).or_default().push(match subject.into() {
                Some(Subject::Account { namespace, name })
                    if *namespace == self.options.namespace =>
                {
                    name.clone()
                }
                Some(subject) => subject.to_string(),
                None => "an unbound role".into(),
            });
        }
        let mut groups: Vec<_> = groups
            .into_iter()
            .map(|(value, names)| (names.join(", "), value))
            .collect();
        groups.sort();
        groups
    }
}

fn reads_secrets(rights: &Rights) -> bool {
    ["get", "list", "watch"]
        .iter()
        .any(|verb| rights.covers(&Right::new(verb, "", "secrets")))
}
