//! The rules, applied to a caller and to the index: which view they get, and what is in it.

use std::collections::BTreeMap;
use std::sync::Arc;

use corral_api::{GroupResource, ResourceAttributes, ResourcePattern, User, Verb};
use corral_scope::{Census, Homes, Policy, Portion, Reader, Snapshot, View, Window};

use crate::Rule;
use crate::index::{Holdings, Index};
use crate::subject::BySubject;

pub(crate) struct RuleSet {
    /// Each with the namespaces that it covers.
    rules: Vec<(Rule, Homes)>,
    /// `None` where there are no rules, and so one for everybody.
    subjects: Option<BySubject<usize>>,
}

impl RuleSet {
    pub(crate) fn new(rules: &[Rule], census: &Census) -> Self {
        if rules.is_empty() {
            return Self {
                rules: vec![(Rule::default(), Homes::All)],
                subjects: None,
            };
        }
        let mut subjects = BySubject::default();
        for (number, rule) in rules.iter().enumerate() {
            (rule.subjects.iter()).for_each(|subject| subjects.insert(subject, number));
        }
        let placed = rules.iter().map(|rule| (rule.clone(), homes(rule, census)));
        Self {
            rules: placed.collect(),
            subjects: Some(subjects),
        }
    }

    /// Takes in a change of namespaces or their labels.
    pub(crate) fn recount(&mut self, census: &Census) {
        for (rule, covered) in &mut self.rules {
            if rule.namespace_selector.is_some() {
                *covered = homes(rule, census);
            }
        }
    }

    pub(crate) fn view(&self, user: &User, of: &GroupResource, namespaced: bool) -> Option<View> {
        let mut rules = self.of(user).into_iter().map(|(rule, _)| rule);
        if namespaced {
            rules
                .any(|rule| merges(rule, of))
                .then_some(View::Namespaced)
        } else if of.is_namespaces() {
            rules.next().map(|_| View::Namespaces)
        } else {
            let mut shared = rules.flat_map(|rule| &rule.shared);
            shared
                .any(|s| among(&s.resources, of))
                .then_some(View::Shared)
        }
    }

    /// Whether a rule of `user`'s would cover `namespace`, were it made with the right labels.
    pub(crate) fn could_cover(&self, user: &User, namespace: &str) -> bool {
        self.of(user).iter().any(|(rule, _)| {
            let named = rule.namespaces.as_ref();
            named.is_none_or(|named| named.iter().any(|p| p.matches(namespace)))
                && !rule.skip_namespaces.iter().any(|p| p.matches(namespace))
        })
    }

    pub(crate) fn portion(
        &self,
        index: &Index,
        user: &User,
        view: &View,
        resource: &GroupResource,
        name: &str,
    ) -> Portion {
        let (rules, holdings) = (self.of(user), index.holdings(user));
        let list = action(Verb::List, resource, name);
        let mut portion = Portion {
            cluster_wide: holdings.allow("", &list),
            ..Portion::default()
        };
        let window = |homes: &Homes, selector| Window {
            homes: homes.clone(),
            selector,
        };
        match view {
            View::Namespaced => {
                let (watch, personal) = (
                    action(Verb::Watch, resource, name),
                    index.holdings(&as_individual(user)),
                );
                let merging = rules.iter().filter(|(rule, _)| merges(rule, resource));
                portion.windows =
                    Vec::from_iter(merging.map(|(r, homes)| window(homes, r.selector.clone())));
                let allowed = holdings
                    .namespaces()
                    .into_iter()
                    .filter(|n| holdings.allow(n, &list))
                    // A namespace that can be listed but not watched fails each watch. Its admin must not be able to do that to everybody.
                    .filter(|n| holdings.allow(n, &watch) || personal.allow(n, &list));
                let parts = allowed.filter(|namespace| portion.contains(namespace));
                portion.parts = parts.map(|n| (n.to_owned(), Reader::Caller)).collect();
            }
            View::Namespaces => {
                portion.windows = rules.iter().map(|(_, homes)| window(homes, None)).collect();
                portion.parts = own_namespaces(&portion, &holdings, resource);
                share_namespaces(
                    &mut portion,
                    shared_windows(&rules, resource),
                    &index.census,
                );
            }
            _ => {
                portion.windows = shared_windows(&rules, resource);
                if !portion.windows.is_empty() {
                    portion.parts.insert(String::new(), Reader::Gateway);
                }
            }
        }
        portion
    }

    fn of(&self, user: &User) -> Vec<&(Rule, Homes)> {
        match &self.subjects {
            Some(subjects) => {
                Vec::from_iter(subjects.of(user).into_iter().map(|n| &self.rules[*n]))
            }
            None => self.rules.iter().collect(),
        }
    }
}

fn homes(rule: &Rule, census: &Census) -> Homes {
    let (skipped, selector) = (&rule.skip_namespaces, &rule.namespace_selector);
    if rule.namespaces.is_none() && skipped.is_empty() && selector.is_none() {
        return Homes::All;
    }
    let policy = Policy {
        namespaces: (rule.namespaces.clone()).unwrap_or_else(|| Vec::from_iter("*".parse())),
        skip_namespaces: skipped.clone(),
        namespace_selector: selector.clone(),
        ..Policy::default()
    };
    // Patterns decide by themselves.
    let nothing = Census::default();
    let census = if selector.is_some() { census } else { &nothing };
    Homes::Scope(Snapshot::new(policy, census).into())
}

/// `user`, less the groups that hold every user or every service account.
fn as_individual(user: &User) -> User {
    let mut user = user.clone();
    user.groups.retain(|group| {
        !["system:authenticated", "system:serviceaccounts"].contains(&group.as_str())
    });
    user
}

fn among(patterns: &[ResourcePattern], resource: &GroupResource) -> bool {
    patterns.iter().any(|pattern| pattern.matches(resource))
}

fn merges(rule: &Rule, resource: &GroupResource) -> bool {
    (rule.resources.as_ref()).is_none_or(|chosen| among(chosen, resource))
        && !among(&rule.skip_resources, resource)
}

fn action(verb: Verb, resource: &GroupResource, name: &str) -> ResourceAttributes {
    ResourceAttributes {
        name: name.to_owned(),
        ..ResourceAttributes::new(verb, resource)
    }
}

/// A caller reads their own Namespace themselves if they may, and otherwise gets it veiled.
fn own_namespaces(
    portion: &Portion,
    holdings: &Holdings,
    namespaces: &GroupResource,
) -> BTreeMap<String, Reader> {
    let reader = |name: &str| {
        let actions = [Verb::Get, Verb::Watch].map(|verb| action(verb, namespaces, name));
        match (actions.iter()).all(|a| holdings.allow(name, a) || holdings.allow("", a)) {
            true => Reader::Caller,
            false => Reader::Veiled,
        }
    };
    let own = holdings
        .namespaces()
        .into_iter()
        .filter(|n| portion.contains(n));
    own.map(|name| (name.to_owned(), reader(name))).collect()
}

fn share_namespaces(portion: &mut Portion, windows: Vec<Window>, census: &Census) {
    if windows.is_empty() {
        return;
    }
    let shared = Portion {
        windows,
        ..Portion::default()
    };
    let chosen = census
        .labels
        .iter()
        .filter(|(name, labels)| shared.shows(name, labels));
    let names = chosen.map(|(name, _)| name.clone());
    portion
        .parts
        .extend(names.clone().map(|name| (name, Reader::Gateway)));
    portion.windows.push(Window {
        homes: Homes::Named(Arc::new(names.collect())),
        selector: None,
    });
}

fn shared_windows(rules: &[&(Rule, Homes)], resource: &GroupResource) -> Vec<Window> {
    let all = rules.iter().flat_map(|(rule, _)| &rule.shared);
    let windows = all.filter(|shared| among(&shared.resources, resource));
    Vec::from_iter(windows.map(|shared| Window {
        homes: (shared.names.clone()).map_or(Homes::All, |names| Homes::Named(names.into())),
        selector: shared.selector.clone(),
    }))
}
