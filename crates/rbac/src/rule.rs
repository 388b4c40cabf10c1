//! A rule as it is written in a Role. Reading refuses wrong types, and rules too large to reason about.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::{Right, Target};

/// A rule is a product of its lists, so a few kilobytes could otherwise ask for gigabytes.
const MAX_RIGHTS: usize = 100_000;

/// One entry of a Role's or ClusterRole's `rules`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyRule {
    /// API groups; the core group is the empty string.
    #[serde(deserialize_with = "strings", skip_serializing_if = "Vec::is_empty")]
    pub api_groups: Vec<String>,
    /// Resources, each perhaps with a `/subresource`.
    #[serde(deserialize_with = "strings", skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    /// Object names; none means every object.
    #[serde(deserialize_with = "strings", skip_serializing_if = "Vec::is_empty")]
    pub resource_names: Vec<String>,
    /// Paths outside the resource API.
    #[serde(rename = "nonResourceURLs")]
    #[serde(deserialize_with = "strings", skip_serializing_if = "Vec::is_empty")]
    pub non_resource_urls: Vec<String>,
    /// Verbs.
    #[serde(deserialize_with = "strings")]
    pub verbs: Vec<String>,
}

/// Why a rule or a role could not be read.
#[derive(Debug, thiserror::Error)]
pub enum RuleError {
    /// A field has the wrong type.
    #[error("malformed RBAC: {0}")]
    Malformed(#[from] serde_json::Error),
    /// The rule's lists multiply to too many rights.
    #[error("one rule grants {0} separate rights, and the limit is {MAX_RIGHTS}; split it")]
    TooLarge(usize),
}

/// Go reads a null list as empty and a null entry as "", which for a group means the core group.
fn strings<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let list = Option::<Vec<Option<String>>>::deserialize(input)?;
    Ok(list
        .into_iter()
        .flatten()
        .map(Option::unwrap_or_default)
        .collect())
}

impl PolicyRule {
    /// Reads one rule. Null is a rule that grants nothing.
    pub fn from_value(value: &Value) -> Result<Self, RuleError> {
        // By way of a map, since serde would also fill the fields from a list.
        let fields = Option::<Map<String, Value>>::deserialize(value)?.unwrap_or_default();
        let rule = Self::deserialize(fields)?;
        let lists = [
            &rule.verbs,
            &rule.api_groups,
            &rule.resources,
            &rule.resource_names,
            &rule.non_resource_urls,
        ];
        match lists.iter().fold(1, |size: usize, list| {
            size.saturating_mul(list.len().max(1))
        }) {
            size if size > MAX_RIGHTS => Err(RuleError::TooLarge(size)),
            _ => Ok(rule),
        }
    }

    /// Reads the `rules` of a Role or ClusterRole, which may be absent or null.
    pub fn from_role(role: &Value) -> Result<Vec<Self>, RuleError> {
        let rules = Option::<Vec<Value>>::deserialize(&role["rules"])?;
        rules.iter().flatten().map(Self::from_value).collect()
    }

    /// The rule as JSON, without its empty lists.
    pub fn to_value(&self) -> Value {
        serde_json::json!(self)
    }

    /// Every single right that the rule grants.
    pub fn rights(&self) -> Vec<Right> {
        let names: Vec<Option<&String>> = match self.resource_names.as_slice() {
            [] => vec![None],
            names => names.iter().map(Some).collect(),
        };
        let mut targets: Vec<_> = self
            .non_resource_urls
            .iter()
            .cloned()
            .map(Target::Url)
            .collect();
        for group in &self.api_groups {
            for resource in &self.resources {
                targets.extend(names.iter().map(|name| Target::Resource {
                    group: group.clone(),
                    resource: resource.clone(),
                    name: name.cloned(),
                }));
            }
        }
        let with_verb = |target: &Target, verb: &String| Right {
            target: target.clone(),
            verb: verb.clone(),
        };
        targets
            .iter()
            .flat_map(|target| self.verbs.iter().map(move |verb| with_verb(target, verb)))
            .collect()
    }
}
