//! Aggregated ClusterRoles, resolved as the controller manager resolves them: a role with selectors
//! holds the rules of every other role that they match. Its own rules stay only if those have none,
//! since the controller then writes nothing, or if they can come back to it around a cycle.

use std::collections::{BTreeMap, BTreeSet};

use corral_api::LabelSelector;
use serde::Deserialize;
use serde_json::Value;

use crate::{PolicyRule, Rights, RuleError};

/// What aggregation needs of a ClusterRole.
#[derive(Clone, Debug, Default)]
pub struct ClusterRole {
    /// Its name.
    pub name: String,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Its rules as written.
    pub rules: Vec<PolicyRule>,
    /// The selectors of its `aggregationRule`.
    pub selectors: Vec<LabelSelector>,
}

impl ClusterRole {
    /// Reads a ClusterRole object.
    pub fn from_object(object: &Value) -> Result<Self, RuleError> {
        let labels =
            Option::<BTreeMap<String, Option<String>>>::deserialize(&object["metadata"]["labels"])?;
        let selectors = Option::<Vec<Option<LabelSelector>>>::deserialize(
            &object["aggregationRule"]["clusterRoleSelectors"],
        )?;
        Ok(Self {
            name: object["metadata"]["name"]
                .as_str()
                .unwrap_or_default()
                .into(),
            labels: labels
                .into_iter()
                .flatten()
                .map(|(key, value)| (key, value.unwrap_or_default()))
                .collect(),
            rules: PolicyRule::from_role(object)?,
            selectors: selectors
                .into_iter()
                .flatten()
                .map(Option::unwrap_or_default)
                .collect(),
        })
    }

    /// Whether this role takes in the rules of `other` directly.
    pub fn selects(&self, other: &Self) -> bool {
        self.name != other.name
            && self
                .selectors
                .iter()
                .any(|selector| selector.matches(&other.labels))
    }
}

/// The rights of each role once aggregation has settled. Of two roles with one name, the later counts.
pub fn aggregate(roles: &[ClusterRole]) -> BTreeMap<String, Rights> {
    let roles: BTreeMap<&str, &ClusterRole> = roles
        .iter()
        .map(|role| (role.name.as_str(), role))
        .collect();
    let below = |root: &ClusterRole| {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![root]);
        while let Some(role) = pending.pop() {
            if !role.selectors.is_empty() {
                let parts = roles.values().filter(|other| role.selects(other));
                pending.extend(parts.filter(|part| seen.insert(part.name.clone())));
            }
        }
        seen
    };
    let parts: BTreeMap<_, _> = (roles.iter().map(|(name, role)| (*name, below(role)))).collect();
    let keeps_rules = |name: &&str| {
        let mut below = parts[name].iter();
        parts[name].contains(*name) || below.all(|part| roles[part.as_str()].rules.is_empty())
    };
    let resolve = |name: &str| {
        let all = parts[name].iter().map(String::as_str).chain([name]);
        let kept = all.filter(keeps_rules);
        kept.flat_map(|name| Rights::from_rules(&roles[name].rules))
            .collect()
    };
    let names = roles.keys();
    names.map(|name| ((*name).into(), resolve(name))).collect()
}
