//! A label selector as a string, or as the `matchLabels` and `matchExpressions` of a manifest.
//!
//! It is stricter than the server, for which a misspelt key selects more.

use std::collections::BTreeMap;

use corral_api::{LabelSelector, Operator};
use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, value::MapAccessDeserializer},
};

use crate::shape::{self, Shaped};

/// An empty selector, as from an unset shell variable, would choose every namespace.
pub(super) fn parse(text: &str) -> Result<LabelSelector, String> {
    match text.parse::<LabelSelector>() {
        Ok(selector) if selector.is_empty() => Err(
            "the selector is empty; to choose everything, leave it out (namespaces can be '*')"
                .into(),
        ),
        parsed => parsed.map_err(|error| error.to_string()),
    }
}

/// A label selector.
#[derive(JsonSchema)]
#[schemars(untagged)]
pub(crate) enum Selector {
    /// As for `kubectl -l`.
    Text(String),
    /// As in a manifest.
    Structured(Requirements),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Requirements {
    #[serde(default)]
    match_labels: BTreeMap<String, String>,
    #[serde(default)]
    match_expressions: Vec<Expression>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Expression {
    key: String,
    #[schemars(with = "String", extend("enum" = ["In", "NotIn", "Exists", "DoesNotExist"]))]
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

impl Selector {
    pub(crate) fn parse(&self) -> Result<LabelSelector, String> {
        match self {
            Self::Text(text) => parse(text),
            Self::Structured(requirements) => {
                let labels = requirements.match_labels.iter();
                let labels =
                    labels.map(|(key, value)| Ok(format!("{}={}", word(key)?, word(value)?)));
                let expressions = requirements.match_expressions.iter().map(Expression::text);
                let terms: Result<Vec<_>, String> = labels.chain(expressions).collect();
                parse(&terms?.join(","))
            }
        }
    }
}

impl Expression {
    fn text(&self) -> Result<String, String> {
        let key = word(&self.key)?;
        let values: Result<Vec<_>, _> = self.values.iter().map(|value| word(value)).collect();
        let values = values?.join(",");
        let operator = self.operator;
        match (operator, self.values.is_empty()) {
            (Operator::In | Operator::NotIn, true) => {
                Err(format!("{key}: {operator:?} needs values"))
            }
            (Operator::Exists | Operator::DoesNotExist, false) => {
                Err(format!("{key}: {operator:?} takes no values"))
            }
            _ => Ok(operator.spell(key, &values)),
        }
    }
}

/// A key or value that cannot be taken for more of the selector's syntax.
fn word(text: &str) -> Result<&str, String> {
    if text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
    {
        Ok(text)
    } else {
        Err(format!("{text:?} is not a label's key or value"))
    }
}

impl<'de> Deserialize<'de> for Selector {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        shape::read(input)
    }
}

impl Shaped for Selector {
    const EXPECTED: &str = "a selector such as team=a, or matchLabels and matchExpressions";

    fn from_text<E: de::Error>(text: &str) -> Result<Self, E> {
        Ok(Self::Text(text.to_owned()))
    }

    fn from_map<'de, A: MapAccess<'de>>(map: A) -> Result<Self, A::Error> {
        Requirements::deserialize(MapAccessDeserializer::new(map)).map(Self::Structured)
    }
}
