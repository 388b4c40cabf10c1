//! What a profile says of rights. It explains them and marks them as optional, and grants none.

use corral_api::did_you_mean;
use corral_rbac::{PolicyRule, Right, Rights, STANDARD_VERBS};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Sentence;

/// A rule is a product of its lists, so a short file could otherwise ask for gigabytes.
const MAX_RIGHTS: usize = 1000;

/// A rule as in a Role.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Lists")]
pub struct Rule(Lists);

/// A rule as in a Role.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(inline)]
struct Lists {
    api_groups: Vec<String>,
    resources: Vec<String>,
    #[serde(default)]
    resource_names: Vec<String>,
    verbs: Vec<String>,
}

impl TryFrom<Lists> for Rule {
    type Error = String;

    fn try_from(lists: Lists) -> Result<Self, String> {
        // Operators invent verbs, so only a near miss of a usual one is refused.
        let unusual = lists
            .verbs
            .iter()
            .filter(|verb| !STANDARD_VERBS.contains(&verb.as_str()));
        for verb in unusual {
            let hint = did_you_mean(verb, STANDARD_VERBS);
            if !hint.is_empty() {
                return Err(format!("{verb:?} is not a verb{hint}"));
            }
        }
        let sizes = [&lists.api_groups, &lists.resources, &lists.verbs].map(Vec::len);
        let names = lists.resource_names.len().max(1);
        match sizes.into_iter().fold(names, usize::saturating_mul) {
            0 => Err("a rule needs apiGroups, resources and verbs; the core group is \"\"".into()),
            1..=MAX_RIGHTS => Ok(Self(lists)),
            size => Err(format!(
                "one rule holds {size} separate rights, and the limit is {MAX_RIGHTS}; split it"
            )),
        }
    }
}

impl Rule {
    fn rights(&self) -> Vec<Right> {
        let lists = self.0.clone();
        let rule = PolicyRule {
            api_groups: lists.api_groups,
            resources: lists.resources,
            resource_names: lists.resource_names,
            non_resource_urls: Vec::new(),
            verbs: lists.verbs,
        };
        rule.rights()
    }
}

/// Rights that the operator asks for, and what it does with them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Need {
    /// The rights.
    pub rules: Vec<Rule>,
    /// What the operator wants them for.
    pub purpose: Sentence,
    /// What stops working without them. Rights that have this key are dropped by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub optional: Option<Sentence>,
}

impl Need {
    /// Every right that its rules name.
    pub fn rights(&self) -> Rights {
        self.rules.iter().flat_map(Rule::rights).collect()
    }
}
