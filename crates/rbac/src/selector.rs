//! A label selector as a manifest writes it, read as the server reads it: null is empty, and an
//! unknown key is ignored.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

pub(crate) type Labels = BTreeMap<String, String>;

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

/// The test in one of a selector's `matchExpressions`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Operator {
    /// The expression as `kubectl -l` takes it. `values` are separated by commas.
    pub fn spell(self, key: &str, values: &str) -> String {
        match self {
            Self::In => format!("{key} in ({values})"),
            Self::NotIn => format!("{key} notin ({values})"),
            Self::Exists => key.into(),
            Self::DoesNotExist => format!("!{key}"),
        }
    }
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
                operator => operator.spell(key, &list),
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
