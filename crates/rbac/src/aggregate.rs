//! Aggregated ClusterRoles, resolved as the controller manager resolves them: a role with selectors
//! holds the rules of every other role that they match. Its own rules stay only if those have none,
//! since the controller then writes nothing, or if they can come back to it around a cycle.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use crate::{PolicyRule, Rights, RuleError};

type Labels = BTreeMap<String, String>;

/// What aggregation needs of a ClusterRole.
#[derive(Clone, Debug, Default)]
pub struct ClusterRole {
    /// Its name.
    pub name: String,
    /// Its labels.
    pub labels: Labels,
    /// Its rules as written.
    pub rules: Vec<PolicyRule>,
    /// The selectors of its `aggregationRule`.
    pub selectors: Vec<Selector>,
}

/// One entry of `clusterRoleSelectors`. An empty one selects every role.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Selector {
    match_labels: Option<Labels>,
    match_expressions: Option<Vec<Expression>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
struct Expression {
    key: String,
    operator: Operator,
    values: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub(crate) fn label_is_true(key: &str) -> Self {
        Self {
            match_labels: Some([(key.into(), "true".into())].into()),
            match_expressions: None,
        }
    }

    /// The selector as kubectl spells one, the same however its terms were ordered.
    pub fn describe(&self) -> String {
        let labels = self.match_labels.iter().flatten();
        let labels = labels.map(|(key, value)| format!("{key}={value}"));
        let expressions = self.match_expressions.iter().flatten().map(|term| {
            let values: BTreeSet<_> = term.values.iter().flatten().map(String::as_str).collect();
            let (key, list) = (&term.key, Vec::from_iter(values).join(","));
            match term.operator {
                Operator::In if !list.contains(',') => format!("{key}={list}"),
                Operator::In => format!("{key} in ({list})"),
                Operator::NotIn => format!("{key} notin ({list})"),
                Operator::Exists => key.clone(),
                Operator::DoesNotExist => format!("!{key}"),
            }
        });
        Vec::from_iter(labels.chain(expressions).collect::<BTreeSet<_>>()).join(",")
    }

    /// Whether a role with these labels is selected.
    pub fn matches(&self, labels: &Labels) -> bool {
        let holds = |expression: &Expression| {
            let value = labels.get(&expression.key);
            let listed = expression
                .values
                .iter()
                .flatten()
                .any(|allowed| Some(allowed) == value);
            match expression.operator {
                Operator::In => listed,
                Operator::NotIn => !listed,
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
            }
        };
        self.match_labels
            .iter()
            .flatten()
            .all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().flatten().all(holds)
    }
}

impl ClusterRole {
    /// Reads a ClusterRole object.
    pub fn from_object(object: &Value) -> Result<Self, RuleError> {
        let labels =
            Option::<BTreeMap<String, Option<String>>>::deserialize(&object["metadata"]["labels"])?;
        let selectors = Option::<Vec<Option<Selector>>>::deserialize(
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
