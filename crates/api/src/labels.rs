//! Label selectors, in the syntax of `kubectl -l` and as manifests write them.

mod structured;

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::Deserialize;

pub use self::structured::Operator;
use crate::SyntaxError;

/// Requirements on labels, all of which must hold. An empty selector selects everything.
///
/// It parses from, and displays as, the text of `kubectl -l`. It deserializes from a manifest's
/// `matchLabels` and `matchExpressions`. Only parsing validates keys and values, so only a parsed
/// selector's text is fit to send to the server.
///
/// ```
/// use corral_api::LabelSelector;
/// use serde_json::{from_value, json};
///
/// let written: LabelSelector = from_value(json!({"matchLabels": {"tier": "web"}})).unwrap();
/// assert_eq!(written, "tier=web".parse().unwrap());
/// assert!(written.matches(&[("tier".into(), "web".into())].into()));
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "structured::Selector")]
pub struct LabelSelector {
    text: String,
    requirements: Vec<(String, Test)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

impl LabelSelector {
    /// The selector of objects whose label `key` has one of `values`, which must be valid ones.
    pub fn one_of(key: &str, values: &[&str]) -> Self {
        let test = Test::In(values.iter().map(|&value| value.into()).collect());
        Self {
            text: Operator::In.spell(key, &values.join(",")),
            requirements: vec![(key.into(), test)],
        }
    }

    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.requirements.iter().all(|(key, test)| {
            let value = labels.get(key);
            let number = || value.and_then(|value| value.parse::<i64>().ok());
            match test {
                Test::In(values) => value.is_some_and(|value| values.contains(value)),
                Test::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
                Test::Exists => value.is_some(),
                Test::Absent => value.is_none(),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }

    /// The key, operator and values of each of its `matchExpressions`; `None` if it compares
    /// numbers, which those cannot.
    pub fn expressions(&self) -> Option<Vec<(&str, &'static str, &[String])>> {
        let each = self.requirements.iter().map(|(key, test)| {
            let (operator, values): (_, &[String]) = match test {
                Test::In(values) => ("In", values),
                Test::NotIn(values) => ("NotIn", values),
                Test::Exists => ("Exists", &[]),
                Test::Absent => ("DoesNotExist", &[]),
                Test::Above(_) | Test::Below(_) => return None,
            };
            Some((key.as_str(), operator, values))
        });
        each.collect()
    }

    /// Whether it selects everything.
    pub fn is_empty(&self) -> bool {
        self.requirements.is_empty()
    }
}

impl FromStr for LabelSelector {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let text = text.trim();
        if text.is_empty() {
            return Ok(Self::default());
        }
        // The text goes upstream as it is, and the server takes no other space.
        let is_odd_space = |c: &char| c.is_whitespace() && !" \t\r\n".contains(*c);
        if let Some(space) = text.chars().find(is_odd_space) {
            return Err(SyntaxError(format!(
                "{text:?} holds {}; use a plain space",
                space.escape_unicode()
            )));
        }
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        });
        let requirements = terms.map(str::trim).map(|term| {
            requirement(term).ok_or_else(|| {
                SyntaxError(format!(
                    "{term:?} is not a label requirement; write k=v, k!=v, k, !k, k in (a,b) or k notin (a,b)"
                ))
            })
        });
        Ok(Self {
            requirements: requirements.collect::<Result<_, _>>()?,
            text: text.to_owned(),
        })
    }
}

fn requirement(term: &str) -> Option<(String, Test)> {
    if let Some(rest) = term.strip_prefix('!') {
        return Some((key(rest.trim())?, Test::Absent));
    }
    let end = term.find(|c: char| c.is_whitespace() || "=!<>(".contains(c));
    let (name, rest) = term.split_at(end.unwrap_or(term.len()));
    let rest = rest.trim_start();
    let test = if rest.is_empty() {
        Test::Exists
    } else if let Some(text) = rest.strip_prefix("!=") {
        Test::NotIn(vec![value(text)?])
    } else if let Some(text) = rest.strip_prefix("==").or(rest.strip_prefix('=')) {
        Test::In(vec![value(text)?])
    } else if let Some(text) = rest.strip_prefix('>') {
        Test::Above(value(text)?.parse().ok()?)
    } else if let Some(text) = rest.strip_prefix('<') {
        Test::Below(value(text)?.parse().ok()?)
    } else if let Some(text) = rest.strip_prefix("notin") {
        Test::NotIn(set(text)?)
    } else {
        Test::In(set(rest.strip_prefix("in")?)?)
    };
    Some((key(name)?, test))
}

fn set(text: &str) -> Option<Vec<String>> {
    let inner = text.trim().strip_prefix('(')?.strip_suffix(')')?;
    inner.split(',').map(value).collect()
}

fn key(text: &str) -> Option<String> {
    let valid = match text.split_once('/') {
        Some((prefix, name)) => is_subdomain(prefix) && is_word(name),
        None => is_word(text),
    };
    valid.then(|| text.to_owned())
}

fn value(text: &str) -> Option<String> {
    let text = text.trim();
    (text.is_empty() || is_word(text)).then(|| text.to_owned())
}

fn is_subdomain(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label = |label: &str| {
        label.starts_with(edge)
            && label.ends_with(edge)
            && label.chars().all(|c| edge(c) || c == '-')
    };
    text.len() <= 253 && text.split('.').all(is_label)
}

fn is_word(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || "-_.".contains(c))
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operator_selects_as_the_server_does() {
        let labels = [("tier", "web"), ("example.com/n", "5"), ("blank", "")];
        let labels = labels.map(|(k, v)| (k.to_owned(), v.to_owned())).into();
        for (text, expected) in [
            ("", true),
            ("tier=web", true),
            ("tier == web, blank=", true),
            ("tier!=web", false),
            ("other!=web", true),
            ("tier in (db, web),!other", true),
            ("tier notin (db,web)", false),
            ("other notin (db)", true),
            ("tier,other", false),
            ("example.com/n>4,example.com/n<6", true),
            ("tier>4", false),
        ] {
            assert_eq!(
                text.parse::<LabelSelector>().unwrap().matches(&labels),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in [
            "=a",
            "a=b,",
            "a b",
            "a in b",
            "a in (b",
            "a=b=c",
            "a>x",
            "!a=b",
            "a: b",
            "a,\u{a0}b",
            "A.com/b",
            "a..b/c",
        ] {
            assert!(text.parse::<LabelSelector>().is_err(), "{text:?}");
        }
    }
}
