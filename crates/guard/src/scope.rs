//! An install's scope, as a policy can test it.

use corral_api::{LabelRequirement, MatchCondition, Operator};
use serde::{Deserialize, Serialize};

use crate::cel::{globs, list, text};

/// The namespaces of an install.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    /// Those that are in it by name.
    pub names: Vec<String>,
    /// Those that a glob or a selector chooses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selected: Option<Selected>,
}

/// The part of a scope that changes by itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selected {
    /// A namespace's name must match one of these globs.
    pub patterns: Vec<String>,
    /// It must match none of these.
    pub skips: Vec<String>,
    /// Its labels must meet each of these `matchExpressions`.
    pub labels: Vec<LabelRequirement>,
}

impl Scope {
    /// The match condition for the scope's names, since no label selector can express a glob. Like a
    /// selector, it lets cluster-scoped objects through.
    pub fn condition(&self) -> MatchCondition {
        let is_admitted = self.admits_name("request.namespace");
        MatchCondition {
            name: "kube-corral/scope".into(),
            expression: format!(
                "!has(request.namespace) || request.namespace == '' || {is_admitted}"
            ),
        }
    }

    /// CEL for whether the namespace `name` is in the scope, if its labels are right.
    pub fn admits_name(&self, name: &str) -> String {
        match &self.selected {
            None => format!("{name} in {}", list(&self.names)),
            Some(Selected {
                patterns, skips, ..
            }) => {
                let [names, patterns, skips] = [&self.names, patterns, skips].map(|all| globs(all));
                format!(
                    "{name}.matches({names}) || ({name}.matches({patterns}) && !{name}.matches({skips}))"
                )
            }
        }
    }

    /// CEL for whether a namespace whose name is admitted has the right labels too. There is none
    /// if no label matters.
    pub(crate) fn admits_labels(&self, name: &str, namespace: &str) -> Option<String> {
        let requirements = self.requirements();
        let met = |one: &LabelRequirement| {
            let label = format!("{namespace}.metadata.?labels[?{}]", text(&one.key));
            let among = format!(
                "{label}.hasValue() && {label}.value() in {}",
                list(&one.values)
            );
            match one.operator {
                Operator::In => among,
                Operator::NotIn => format!("!({among})"),
                Operator::Exists => format!("{label}.hasValue()"),
                Operator::DoesNotExist => format!("!{label}.hasValue()"),
            }
        };
        let all = Vec::from_iter(requirements.iter().map(met)).join("\n&& ");
        (!requirements.is_empty()).then(|| format!("{name} in {}\n|| {all}", list(&self.names)))
    }

    /// The label keys that decide whether a namespace is in the scope.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.requirements().iter().map(|one| one.key.as_str())
    }

    fn requirements(&self) -> &[LabelRequirement] {
        self.selected.as_ref().map_or(&[], |one| &one.labels)
    }
}
