//! The roles of an install, and what each grants once aggregation and the built-in roles are resolved.

use std::collections::{BTreeMap, BTreeSet};

use corral_rbac::{ClusterRole, PolicyRule, Rights, aggregate, builtin};
use serde::{Deserialize, Serialize};

use crate::{Object, list::items, yaml::Error};

pub(crate) use corral_rbac::RBAC;

/// The role that a binding names.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RoleRef {
    /// The namespace of a Role; `None` for a ClusterRole.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
}

/// What each role grants: the install's own, over the built-in ones.
#[derive(Debug)]
pub struct Roles {
    cluster_roles: BTreeMap<String, ClusterRole>,
    own: BTreeSet<RoleRef>,
    rights: BTreeMap<RoleRef, Rights>,
}

impl RoleRef {
    /// The reference to the ClusterRole `name`.
    pub fn cluster(name: &str) -> Self {
        Self {
            namespace: None,
            name: name.into(),
        }
    }

    /// The reference to a Role or ClusterRole object. A Role with no namespace is in `home`.
    pub fn to(role: &Object, home: &str) -> Self {
        let namespace = (role.kind() == "Role").then(|| role.namespace().unwrap_or(home).into());
        Self {
            namespace,
            name: role.name().into(),
        }
    }
}

impl Roles {
    /// Reads the roles among `objects`. Of two with one name the later counts, as when applied.
    /// But where hooks install them at different times, the name stands for the rules of all.
    pub fn read(objects: &[Object], home: &str) -> Result<Self, Error> {
        let mut cluster_roles = builtin::cluster_roles();
        let (mut own, mut rights) = (BTreeSet::new(), BTreeMap::new());
        let mut by_events = BTreeMap::<_, BTreeMap<_, _>>::new();
        for role in objects.iter().filter(|object| object.is_role()) {
            for (index, rule) in items(&role.value()["rules"]).enumerate() {
                PolicyRule::from_value(rule)
                    .map_err(|error| Error::within(role, &format!("/rules/{index}"), error))?;
            }
            let mut parsed = ClusterRole::from_object(role.value())
                .map_err(|error| Error::within(role, "", error))?;
            let reference = RoleRef::to(role, home);
            let versions = by_events.entry(reference.clone()).or_default();
            versions.insert(crate::hook::events(role), parsed.rules);
            parsed.rules = versions.values().flatten().cloned().collect();
            if reference.namespace.is_some() {
                rights.insert(reference.clone(), Rights::from_rules(&parsed.rules));
            } else {
                cluster_roles.push(parsed);
            }
            own.insert(reference);
        }
        let resolved = aggregate(&cluster_roles).into_iter();
        rights.extend(resolved.map(|(name, rights)| (RoleRef::cluster(&name), rights)));
        let cluster_roles = cluster_roles
            .into_iter()
            .map(|role| (role.name.clone(), role))
            .collect();
        Ok(Self {
            cluster_roles,
            own,
            rights,
        })
    }

    /// What a role grants, unless it is neither in the install nor built in.
    pub fn rights(&self, role: &RoleRef) -> Option<Rights> {
        let built_in = || builtin::role(role.namespace.as_deref()?, &role.name);
        self.rights.get(role).cloned().or_else(built_in)
    }

    /// Whether the install defines the role.
    pub fn is_own(&self, role: &RoleRef) -> bool {
        self.own.contains(role)
    }

    /// Whether the role takes its rules from other roles.
    pub fn is_aggregated(&self, role: &RoleRef) -> bool {
        role.namespace.is_none()
            && self
                .cluster_roles
                .get(&role.name)
                .is_some_and(|role| !role.selectors.is_empty())
    }

    /// The labels, as `key=value`, by which a ClusterRole joins a role that is not known here.
    pub fn joins_unknown(&self, name: &str) -> Vec<String> {
        let Some(role) = self.cluster_roles.get(name) else {
            return Vec::new();
        };
        let is_selected = |key: &String| {
            let mut rest = role.labels.clone();
            rest.remove(key);
            let mut all = self.cluster_roles.values().flat_map(|role| &role.selectors);
            all.any(|selector| selector.matches(&role.labels) && !selector.matches(&rest))
        };
        let labels = role.labels.iter();
        labels
            .filter(|(key, value)| key.contains("aggregate") && *value != "false")
            .filter(|(key, _)| !is_selected(key))
            .map(|(key, value)| format!("{key}={value}"))
            .collect()
    }

    /// The selectors through which a role takes in rules, at any depth, and for each whether a role
    /// that is known here matches it.
    pub fn selectors(&self, role: &RoleRef) -> BTreeMap<String, bool> {
        let root = self.cluster_roles.get(&role.name);
        let mut pending = Vec::from_iter(root.filter(|_| role.namespace.is_none()));
        let mut found = BTreeMap::new();
        while let Some(parent) = pending.pop() {
            for selector in &parent.selectors {
                let parts = self.cluster_roles.values();
                let parts = Vec::from_iter(parts.filter(|part| selector.matches(&part.labels)));
                if found
                    .insert(selector.to_string(), !parts.is_empty())
                    .is_none()
                {
                    pending.extend(parts);
                }
            }
        }
        found
    }

    /// For each ClusterRole that gives its rules to others directly, the names of those others.
    pub fn aggregation(&self) -> BTreeMap<String, Vec<String>> {
        let mut parents = BTreeMap::<_, Vec<_>>::new();
        let all = || self.cluster_roles.values();
        for parent in all().filter(|role| !role.selectors.is_empty()) {
            for part in all().filter(|part| parent.selects(part)) {
                let above = parents.entry(part.name.clone()).or_default();
                above.push(parent.name.clone());
            }
        }
        parents
    }
}
