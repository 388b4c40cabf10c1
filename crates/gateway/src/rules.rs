//! The rules, applied to a caller and to the index: which view they get, and what is in it.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use corral_api::{GroupResource, LabelSelector, ResourceAttributes, User, Verb};
use corral_scope::{Census, Homes, Policy, Portion, Reader, Snapshot, View, Window};

use crate::Rule;
use crate::index::{Holdings, Index};
use crate::subject::BySubject;

pub(crate) struct RuleSet {
    rules: Vec<Placed>,
    /// `None` where there are no rules, and so one for everybody.
    subjects: Option<BySubject<usize>>,
}

/// A rule, with the namespaces that it covers.
struct Placed {
    rule: Rule,
    /// Its limits on namespaces and resources.
    policy: Policy,
    homes: Homes,
}

impl Placed {
    fn new(rule: &Rule, census: &Census) -> Self {
        let policy = Policy {
            namespaces: (rule.namespaces.clone()).unwrap_or_else(|| Vec::from_iter("*".parse())),
            skip_namespaces: rule.skip_namespaces.clone(),
            namespace_selector: rule.namespace_selector.clone(),
            resources: rule.resources.clone().unwrap_or_default(),
            skip_resources: rule.skip_resources.clone(),
            ..Policy::default()
        };
        let scope = |census| Homes::Scope(Snapshot::new(policy.clone(), census).into());
        let nothing = Census::default();
        let homes = match (&rule.namespaces, &rule.namespace_selector) {
            (_, Some(_)) => scope(census),
            (None, None) if rule.skip_namespaces.is_empty() => Homes::All,
            // Patterns decide by themselves.
            (_, None) => scope(&nothing),
        };
        Self {
            rule: rule.clone(),
            policy,
            homes,
        }
    }

    /// An empty `resources` is none in a rule, where it is all in a policy.
    fn merges(&self, resource: &GroupResource) -> bool {
        !self.rule.resources.as_ref().is_some_and(Vec::is_empty) && self.policy.merges(resource)
    }

    fn window(&self, selector: Option<LabelSelector>) -> Window {
        let homes = self.homes.clone();
        Window { homes, selector }
    }
}

impl RuleSet {
    pub(crate) fn new(rules: &[Rule], census: &Census) -> Self {
        if rules.is_empty() {
            return Self {
                rules: vec![Placed::new(&Rule::default(), census)],
                subjects: None,
            };
        }
        let mut subjects = BySubject::default();
        for (number, rule) in rules.iter().enumerate() {
            (rule.subjects.iter()).for_each(|subject| subjects.insert(subject, number));
        }
        let placed = rules.iter().map(|rule| Placed::new(rule, census));
        Self {
            rules: placed.collect(),
            subjects: Some(subjects),
        }
    }

    /// Takes in a change of namespaces or their labels.
    pub(crate) fn recount(&mut self, census: &Census) {
        for placed in &mut self.rules {
            if placed.rule.namespace_selector.is_some() {
                *placed = Placed::new(&placed.rule, census);
            }
        }
    }

    pub(crate) fn view(&self, user: &User, of: &GroupResource, namespaced: bool) -> Option<View> {
        let mut rules = self.of(user).into_iter();
        if namespaced {
            rules
                .any(|rule| rule.merges(of))
                .then_some(View::Namespaced)
        } else if of.is_namespaces() {
            rules.next().map(|_| View::Namespaces)
        } else {
            let mut shared = rules.flat_map(|placed| &placed.rule.shared);
            shared.any(|s| s.are_of(of)).then_some(View::Shared)
        }
    }

    /// Whether a rule of `user`'s would cover `namespace`, were it made with the right labels.
    pub(crate) fn could_cover(&self, user: &User, namespace: &str) -> bool {
        (self.of(user).iter()).any(|rule| rule.policy.could_cover(namespace))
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
        match view {
            View::Namespaced => {
                let watch = action(Verb::Watch, resource, name);
                let personal = LazyCell::new(|| index.holdings(&as_individual(user)));
                let merging = rules.iter().filter(|rule| rule.merges(resource));
                portion.windows = merging.map(|r| r.window(r.rule.selector.clone())).collect();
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
                portion.windows = rules.iter().map(|rule| rule.window(None)).collect();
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

    fn of(&self, user: &User) -> Vec<&Placed> {
        match &self.subjects {
            Some(subjects) => {
                Vec::from_iter(subjects.of(user).into_iter().map(|n| &self.rules[*n]))
            }
            None => self.rules.iter().collect(),
        }
    }
}

/// `user`, less the groups that hold every user or every service account.
fn as_individual(user: &User) -> User {
    let mut user = user.clone();
    user.groups.retain(|group| {
        !["system:authenticated", "system:serviceaccounts"].contains(&group.as_str())
    });
    user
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

fn shared_windows(rules: &[&Placed], resource: &GroupResource) -> Vec<Window> {
    let all = rules.iter().flat_map(|placed| &placed.rule.shared);
    let windows = all.filter(|shared| shared.are_of(resource));
    Vec::from_iter(windows.map(|shared| Window {
        homes: (shared.names.clone()).map_or(Homes::All, |names| Homes::Named(names.into())),
        selector: shared.selector.clone(),
    }))
}
