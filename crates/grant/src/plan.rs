//! What must change, given a survey and a scope. No I/O.
//!
//! A binding is taken away only from a namespace that the survey saw and the scope does not select,
//! so a list that lacks a namespace can never cost it its binding.

use std::collections::BTreeSet;

use corral_scope::{NamespaceCache, Policy, Snapshot};

use crate::{Grant, binding::Found, survey::Survey};

/// What is done to one namespace's binding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// It is missing.
    Create,
    /// Its subjects or its label differ.
    Repair,
    /// It refers to another role, so it is deleted and made again.
    Replace,
    /// Its namespace is outside the scope.
    Delete,
}

impl Action {
    /// The word for it: `create`.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Repair => "repair",
            Self::Replace => "replace",
            Self::Delete => "delete",
        }
    }

    /// The word for having done it: `created`.
    pub fn done(self) -> String {
        format!("{}ed", self.verb().trim_end_matches('e'))
    }
}

/// An action, and where.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    /// What is done.
    pub action: Action,
    /// The binding's namespace.
    pub namespace: String,
}

#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub(crate) changes: Vec<Change>,
    /// How many namespaces the scope selects.
    pub(crate) selected: usize,
    /// Why a selected namespace cannot have its binding.
    pub(crate) obstacles: Vec<String>,
    pub(crate) warnings: BTreeSet<String>,
}

impl Plan {
    /// `own` is the namespace of our own service account, which is never selected.
    pub(crate) fn new(grant: &Grant, policy: &Policy, own: Option<&str>, survey: &Survey) -> Self {
        let mut plan = Self::default();
        let selected = plan.select(policy, own, survey);
        plan.selected = selected.len();
        for (namespace, metadata) in &survey.namespaces {
            let found = survey.bindings.get(namespace).map(|one| grant.judge(one));
            let action = match (selected.contains(namespace), found) {
                (false, None | Some(Found::Foreign | Found::Lingering { grants: false })) => None,
                (false, Some(_)) => Some(Action::Delete),
                (true, Some(Found::Exact)) => None,
                (true, Some(Found::Drifted)) => Some(Action::Repair),
                // Nothing can be created there, and what is there may be needed to run finalizers.
                (true, _) if metadata.deletion_timestamp.is_some() => None,
                (true, None) => Some(Action::Create),
                (true, Some(Found::OtherRole)) => Some(Action::Replace),
                (true, Some(Found::Foreign)) => {
                    plan.obstacles.push(format!(
                        "{namespace}/{} is not ours, and was left alone; delete it, or choose another --name",
                        grant.name
                    ));
                    None
                }
                (true, Some(Found::Lingering { grants })) => {
                    plan.obstacles.push(format!(
                        "{namespace}/{} was deleted, and a finalizer keeps it from being made again; remove that finalizer",
                        grant.name
                    ));
                    let binding = &survey.bindings[namespace];
                    (grants && grant.repaired(binding.clone()) != *binding)
                        .then_some(Action::Delete)
                }
            };
            plan.changes.extend(action.map(|action| Change {
                action,
                namespace: namespace.clone(),
            }));
        }
        plan
    }

    fn select(&mut self, policy: &Policy, own: Option<&str>, survey: &Survey) -> BTreeSet<String> {
        let labels = survey.namespaces.iter();
        let namespace_cache = NamespaceCache {
            labels: labels
                .map(|(name, metadata)| (name.clone(), metadata.labels.clone()))
                .collect(),
            ..NamespaceCache::default()
        };
        let snapshot = Snapshot::new(policy.clone(), &namespace_cache);
        let mut selected: BTreeSet<_> = snapshot.candidates().keys().cloned().collect();
        for name in policy.names() {
            if !survey.namespaces.contains_key(name) {
                selected.remove(name);
                self.warnings
                    .insert(format!("namespace {name} does not exist"));
            }
        }
        if let Some(own) = own.filter(|own| selected.remove(*own)) {
            self.warnings.insert(format!(
                "left out {own}, where grant's own service account lives: whoever gains rights there could bind the role anywhere; add it to --skip-namespaces"
            ));
        }
        selected
    }
}

#[cfg(test)]
mod tests {
    use corral_api::{ObjectMeta, Subject};
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
    use serde_json::Value;

    use super::*;

    fn grant() -> Grant {
        Grant::new("g", "edit", &[Subject::User("ada".into())])
    }

    /// Our binding with any mix of edits, or none at all.
    fn binding() -> impl Strategy<Value = Option<Value>> {
        proptest::option::of(any::<[bool; 4]>().prop_map(|[label, role, ours, theirs]| {
            let mut binding = grant().binding("");
            if label {
                binding["metadata"]["labels"].take();
            }
            if role {
                binding["roleRef"]["name"] = "view".into();
            }
            let names = [("ada", ours), ("eve", theirs)];
            let names = names.iter().filter(|(_, there)| *there);
            binding["subjects"] = names
                .map(|(name, _)| Subject::User((*name).into()).to_value())
                .collect();
            binding
        }))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn one_pass_leaves_the_right_in_the_scope_alone_and_touches_nothing_unseen_or_foreign(
            cluster in vec((any::<[bool; 2]>(), binding()), 0..8),
        ) {
            let (grant, mut survey) = (grant(), Survey::default());
            let policy = Policy { namespaces: vec!["in-*".parse().unwrap()], ..Policy::default() };
            for (index, ([inside, listed], binding)) in cluster.into_iter().enumerate() {
                let name = format!("{}-{index}", if inside { "in" } else { "out" });
                survey.namespaces.extend(listed.then(|| (name.clone(), ObjectMeta::default())));
                survey.bindings.extend(binding.map(|binding| (name, binding)));
            }
            for Change { action, namespace } in Plan::new(&grant, &policy, None, &survey).changes {
                prop_assert!(survey.namespaces.contains_key(&namespace));
                let old = survey.bindings.remove(&namespace);
                prop_assert_ne!(old.map(|old| grant.judge(&old)), Some(Found::Foreign));
                if action != Action::Delete {
                    survey.bindings.insert(namespace.clone(), grant.binding(&namespace));
                }
            }
            prop_assert_eq!(Plan::new(&grant, &policy, None, &survey).changes, []);
            for namespace in survey.namespaces.keys() {
                let binding = survey.bindings.get(namespace).cloned().unwrap_or_default();
                let holds = binding["roleRef"]["name"] == "edit" && binding["subjects"][0]["name"] == "ada";
                let blocked = !binding.is_null() && grant.judge(&binding) == Found::Foreign;
                prop_assert_eq!(holds, namespace.starts_with("in") && !blocked);
            }
        }
    }
}
