//! Questions about a caller's own rights, and the server's answers.

use serde::{Deserialize, Deserializer, Serialize};

use crate::{GroupResource, Verb};

/// The action that a SelfSubjectAccessReview asks about. An empty field means "all".
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "the fields are those of the API")]
pub struct ResourceAttributes {
    pub namespace: String,
    pub verb: String,
    pub group: String,
    pub resource: String,
    pub subresource: String,
    pub name: String,
}

impl ResourceAttributes {
    /// `verb` on `resource`, across the cluster.
    pub fn new(verb: Verb, resource: &GroupResource) -> Self {
        Self {
            verb: verb.as_str().to_owned(),
            group: resource.group.clone(),
            resource: resource.resource.clone(),
            ..Self::default()
        }
    }
}

/// One rule in the answer to a SelfSubjectRulesReview.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "the fields are those of the API")]
pub struct ResourceRule {
    #[serde(deserialize_with = "or_default")]
    pub verbs: Vec<String>,
    pub api_groups: Vec<String>,
    pub resources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resource_names: Vec<String>,
}

/// What a caller may do in one namespace, as far as the server can tell.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rules {
    /// The rules, cluster-wide ones included.
    #[serde(deserialize_with = "or_default")]
    pub resource_rules: Vec<ResourceRule>,
    /// Set where an authorizer other than RBAC may allow more.
    pub incomplete: bool,
}

impl Rules {
    /// Whether a rule allows `action`, which names no subresource.
    pub fn allow(&self, action: &ResourceAttributes) -> bool {
        self.resource_rules.iter().any(|rule| {
            has(&rule.verbs, &action.verb)
                && has(&rule.api_groups, &action.group)
                && has(&rule.resources, &action.resource)
                && (rule.resource_names.is_empty() || rule.resource_names.contains(&action.name))
        })
    }

    /// The rules that cover `resource`, each cut down to it.
    pub fn about(&self, resource: &GroupResource) -> impl Iterator<Item = ResourceRule> {
        let rules = self.resource_rules.iter().filter(|rule| {
            has(&rule.api_groups, &resource.group) && has(&rule.resources, &resource.resource)
        });
        rules.map(|rule| ResourceRule {
            api_groups: vec![resource.group.clone()],
            resources: vec![resource.resource.clone()],
            ..rule.clone()
        })
    }
}

fn has(list: &[String], word: &str) -> bool {
    list.iter().any(|one| one == word || one == "*")
}

/// Go writes an empty list as `null`.
pub(crate) fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_with_names_allows_only_those() {
        let rules: Rules = serde_json::from_str(
            r#"{"resourceRules":[{"verbs":["*"],"apiGroups":[""],"resources":["nodes"],"resourceNames":["n"]}]}"#,
        )
        .unwrap();
        let all = ResourceAttributes::new(Verb::List, &GroupResource::new("", "nodes"));
        assert!(!rules.allow(&all));
        assert!(rules.allow(&ResourceAttributes {
            name: "n".into(),
            ..all
        }));
    }
}
