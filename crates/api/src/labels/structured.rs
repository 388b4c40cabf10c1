//! A label selector as a manifest writes it, read as the server reads it: null is empty, and an
//! unknown key is ignored.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{LabelSelector, Test};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Selector {
    match_labels: Option<BTreeMap<String, String>>,
    match_expressions: Option<Vec<Expression>>,
}

#[derive(Deserialize)]
struct Expression {
    key: String,
    operator: Operator,
    values: Option<Vec<String>>,
}

/// The test in one of a selector's `matchExpressions`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

impl From<Selector> for LabelSelector {
    fn from(selector: Selector) -> Self {
        let labels = selector.match_labels.into_iter().flatten();
        let labels =
            labels.map(|(key, value)| (format!("{key}={value}"), (key, Test::In(vec![value]))));
        let expressions = selector
            .match_expressions
            .into_iter()
            .flatten()
            .map(|term| {
                let values = Vec::from_iter(BTreeSet::from_iter(term.values.into_iter().flatten()));
                let (key, list) = (term.key, values.join(","));
                let text = match term.operator {
                    Operator::In if !list.contains(',') => format!("{key}={list}"),
                    operator => operator.spell(&key, &list),
                };
                let test = match term.operator {
                    Operator::In => Test::In(values),
                    Operator::NotIn => Test::NotIn(values),
                    Operator::Exists => Test::Exists,
                    Operator::DoesNotExist => Test::Absent,
                };
                (text, (key, test))
            });
        // The terms are sorted, so that `diff` sees no change when they are only reordered.
        let (terms, requirements): (BTreeSet<_>, _) = labels.chain(expressions).unzip();
        let text = Vec::from_iter(terms).join(",");
        Self { text, requirements }
    }
}
