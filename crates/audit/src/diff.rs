//! Rights gained and lost between two versions of an install. Only meaning counts: how rules are
//! ordered, split, named or aggregated makes no difference.

use std::collections::{BTreeMap, BTreeSet};

use corral_manifest::{Access, Held, RoleRef, Subject};
use corral_rbac::{
    Rights,
    risk::{self, Where},
};

use crate::{
    Holder, Options, Place,
    audit::Context,
    holder::{self, RBAC, beyond, role_name, when_bound},
    source::Source,
};

/// What changed, by holder and place.
#[derive(Debug)]
pub struct Diff {
    pub(crate) changes: Vec<Change>,
}

/// What one holder gained and lost at one place.
#[derive(Debug)]
pub(crate) struct Change {
    pub(crate) holder: Holder,
    pub(crate) place: Place,
    pub(crate) gained: Side,
    pub(crate) lost: Side,
    /// Whether anybody gains by it. Nobody does by a new role that nothing binds.
    pub(crate) grows: bool,
    /// The risks that the gained rights run.
    pub(crate) risks: Vec<risk::Finding>,
    /// Where the new version grants them.
    pub(crate) sources: Vec<Source>,
}

/// Rights, and bindings to roles that went unread.
#[derive(Debug, Default)]
pub(crate) struct Side {
    pub(crate) rights: Rights,
    pub(crate) unread: Vec<RoleRef>,
    /// Selectors of aggregated roles that match nothing in the input.
    pub(crate) selectors: Vec<String>,
}

impl Side {
    fn at(held: &Held, namespace: Option<&str>) -> Self {
        let rights = namespace.map_or(Some(&held.cluster), |name| held.namespaces.get(name));
        let unread = held
            .unread
            .iter()
            .filter(|(place, _)| place.as_deref() == namespace);
        Self {
            rights: rights.cloned().unwrap_or_default(),
            unread: unread.map(|(_, role)| role.clone()).collect(),
            selectors: Vec::new(),
        }
    }

    fn is_empty(&self) -> bool {
        self.rights.is_empty() && self.unread.is_empty() && self.selectors.is_empty()
    }

    /// A line for each rule and each unread role.
    pub(crate) fn lines(&self) -> Vec<String> {
        let unread = self.unread.iter().map(|role| {
            format!(
                "whatever {} holds, which is not in the input",
                role_name(role)
            )
        });
        let selected = self.selectors.iter().map(|selector| {
            format!("whatever the cluster's roles with the labels {selector} hold")
        });
        let rights = self.rights.describe().into_iter();
        rights.chain(unread).chain(selected).collect()
    }
}

impl Diff {
    /// Compares two versions.
    pub fn new(old: &Access, new: &Access) -> Self {
        let (old_roles, new_roles) = (holder::of_roles(old), holder::of_roles(new));
        let subjects = old.subjects().into_iter().chain(new.subjects());
        let roles = old_roles.keys().chain(new_roles.keys()).cloned();
        let holders: BTreeSet<_> = subjects.map(Holder::Subject).chain(roles).collect();
        let options = Options::default();
        let context = Context::new(new, &options);
        let mut changes = Vec::new();
        for holder in holders {
            let (before, after) = (
                held(old, &old_roles, &holder),
                held(new, &new_roles, &holder),
            );
            let (gained, lost) = (beyond(&after, &before), beyond(&before, &after));
            let namespaces = [&gained, &lost].into_iter().flat_map(|held| {
                let unread = held.unread.iter().filter_map(|(place, _)| place.as_deref());
                held.namespaces.keys().map(String::as_str).chain(unread)
            });
            let selectors = new_selectors(old, new, &holder);
            let selecting = selectors.keys().map(Option::as_deref);
            let places = namespaces.map(Some).chain(selecting).chain([None]);
            for namespace in places.collect::<BTreeSet<_>>() {
                let (mut gained, lost) = (Side::at(&gained, namespace), Side::at(&lost, namespace));
                let here = selectors.get(&namespace.map(String::from));
                gained.selectors = here.into_iter().flatten().cloned().collect();
                if gained.is_empty() && lost.is_empty() {
                    continue;
                }
                let (reach, sources) = trace(&context, &holder, namespace, &gained.rights);
                changes.push(Change {
                    holder: holder.clone(),
                    place: Place::new(reach, namespace),
                    grows: !gained.is_empty() && may_be_held(&holder, old, new),
                    risks: risk::assess(&gained.rights, reach, &new.catalog),
                    gained,
                    lost,
                    sources,
                });
            }
        }
        changes.extend(joined(old, &context));
        Self { changes }
    }

    /// Whether anybody holds a right in the new version that they lacked in the old.
    pub fn grows(&self) -> bool {
        self.changes.iter().any(|change| change.grows)
    }
}

fn held(access: &Access, roles: &BTreeMap<Holder, Held>, holder: &Holder) -> Held {
    match holder {
        Holder::Subject(subject) => access.of(subject),
        Holder::BuiltIn(_) => roles.get(holder).cloned().unwrap_or_default(),
        // The other version may bind it.
        Holder::Unbound(role) => when_bound(role, access.roles.rights(role).unwrap_or_default()),
    }
}

/// By place, the selectors that newly bring a subject rules that we cannot see.
fn new_selectors(
    old: &Access,
    new: &Access,
    holder: &Holder,
) -> BTreeMap<Option<String>, BTreeSet<String>> {
    let selectors = |access: &Access| {
        let reaches = |named: &Subject| holder.subject().is_some_and(|own| named.includes(own));
        let mut all = BTreeMap::new();
        for binding in &access.bindings {
            if binding.subjects.iter().any(reaches) {
                for (selector, matched) in access.roles.selectors(&binding.role) {
                    all.insert((binding.namespace.clone(), selector), matched);
                }
            }
        }
        all
    };
    let (before, mut gained) = (selectors(old), BTreeMap::<_, BTreeSet<_>>::new());
    for ((place, selector), matched) in selectors(new) {
        let had = |place: &Option<String>| before.contains_key(&(place.clone(), selector.clone()));
        if !matched && !had(&place) && !had(&None) {
            gained.entry(place).or_default().insert(selector);
        }
    }
    gained
}

/// What roles newly give, by a label, to an aggregated role that is not in the input.
fn joined(old: &Access, context: &Context) -> Vec<Change> {
    let parts = |access: &Access| {
        let roles = access
            .objects
            .iter()
            .filter(|role| role.is(RBAC, "ClusterRole"));
        roles
            .map(|role| RoleRef::cluster(role.name()))
            .collect::<BTreeSet<_>>()
    };
    let new = context.access;
    let mut changes = Vec::new();
    for role in parts(new) {
        let rights = new.roles.rights(&role).unwrap_or_default();
        for label in new.roles.joins_unknown(&role.name) {
            let (key, value) = label.split_once('=').unwrap_or_default();
            let carriers = old.objects.iter().filter(|part| {
                part.is(RBAC, "ClusterRole") && part.value()["metadata"]["labels"][key] == value
            });
            let given =
                carriers.filter_map(|part| old.roles.rights(&RoleRef::cluster(part.name())));
            let gained = rights.subtract(&given.flatten().collect());
            if gained.is_empty() {
                continue;
            }
            changes.push(Change {
                holder: Holder::BuiltIn(RoleRef::cluster(&format!("* that aggregates {label}"))),
                place: Place::new(Where::Cluster, None),
                grows: true,
                risks: risk::assess(&gained, Where::Cluster, &new.catalog),
                sources: context.sources.in_role(&role, &gained).0,
                gained: Side {
                    rights: gained,
                    ..Side::default()
                },
                lost: Side::default(),
            });
        }
    }
    changes
}

/// How far some gained rights reach, and where they are granted.
fn trace(
    context: &Context,
    holder: &Holder,
    namespace: Option<&str>,
    rights: &Rights,
) -> (Where, Vec<Source>) {
    match holder {
        Holder::Subject(subject) => {
            let bindings = context.reaching(subject);
            (
                context.reach(subject, namespace),
                context.sources.through(&bindings, namespace, rights),
            )
        }
        Holder::BuiltIn(role) | Holder::Unbound(role) => {
            let reach = namespace.map_or(Where::Cluster, |_| Where::Namespace);
            (reach, context.sources.in_role(role, rights).0)
        }
    }
}

/// A role that the input does not bind may be bound elsewhere if it was there before, or if the
/// input is roles alone.
fn may_be_held(holder: &Holder, old: &Access, new: &Access) -> bool {
    match holder {
        Holder::Unbound(role) => old.roles.is_own(role) || new.bindings.is_empty(),
        _ => true,
    }
}
