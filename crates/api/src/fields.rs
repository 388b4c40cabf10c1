//! Field selectors: `a=b,c!=d`, with backslash escapes in values.

use std::str::FromStr;

use crate::SyntaxError;

/// Requirements on fields, all of which must hold.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FieldSelector(Vec<Term>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Term {
    field: String,
    equal: bool,
    value: String,
}

impl FieldSelector {
    /// The text of `selector`, narrowed to objects whose `field` equals `value`.
    pub fn narrow(selector: &str, field: &str, value: &str) -> String {
        let comma = if selector.is_empty() { "" } else { "," };
        format!("{field}={}{comma}{selector}", escape(value))
    }

    /// The selector's text with `to` wherever it compares `field` with `from`, if it does.
    pub fn replace(&self, field: &str, from: &str, to: &str) -> Option<String> {
        let is_replaced = |term: &Term| term.field == field && term.value == from;
        let terms = self.0.iter().map(|term| {
            let value = if is_replaced(term) { to } else { &term.value };
            let operator = if term.equal { "=" } else { "!=" };
            format!("{}{operator}{}", term.field, escape(value))
        });
        (self.0.iter().any(is_replaced)).then(|| Vec::from_iter(terms).join(","))
    }

    /// The value that `field` is required to have, if any.
    pub fn required(&self, field: &str) -> Option<&str> {
        let term = self
            .0
            .iter()
            .find(|term| term.equal && term.field == field)?;
        Some(&term.value)
    }

    /// The fields that it tests.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|term| term.field.as_str())
    }

    /// Whether an object is selected, given the value of each of its fields.
    pub fn matches<'a>(&self, value_of: impl Fn(&str) -> &'a str) -> bool {
        self.0
            .iter()
            .all(|term| (value_of(&term.field) == term.value) == term.equal)
    }
}

impl FromStr for FieldSelector {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let mut escaped = false;
        let terms = text.split(|c| {
            let splits = c == ',' && !escaped;
            escaped = c == '\\' && !escaped;
            splits
        });
        let terms = terms.filter(|text| !text.is_empty()).map(|text| {
            term(text).ok_or_else(|| SyntaxError(format!("{text:?} is not a field selector")))
        });
        terms.collect::<Result<_, _>>().map(Self)
    }
}

fn escape(value: &str) -> String {
    value
        .replace('\\', r"\\")
        .replace(',', r"\,")
        .replace('=', r"\=")
}

fn term(text: &str) -> Option<Term> {
    let (left, right) = text.split_once('=')?;
    let (field, equal, right) = match left.strip_suffix('!') {
        Some(field) => (field, false, right),
        None => (left, true, right.strip_prefix('=').unwrap_or(right)),
    };
    let mut value = String::new();
    let mut chars = right.chars();
    while let Some(c) = chars.next() {
        value.push(match c {
            '\\' => chars.next().filter(|c| r"\,=".contains(*c))?,
            '=' => return None,
            c => c,
        });
    }
    Some(Term {
        field: field.to_owned(),
        equal,
        value,
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn only_an_equality_requires_a_value() {
        let selector: FieldSelector = "a!=1,b==2,,c=".parse().unwrap();
        assert_eq!(
            ["a", "b", "c"].map(|f| selector.required(f)),
            [None, Some("2"), Some("")]
        );
        assert!(selector.matches(|field| if field == "b" { "2" } else { "" }));
        assert!(!selector.matches(|_| "2"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_name_stays_one_value(name in r"[a-c,=!\\ ]{0,8}") {
            let selector: FieldSelector = FieldSelector::narrow("x!=y", "n", &name).parse().unwrap();
            prop_assert_eq!(selector.required("n"), Some(name.as_str()));
            prop_assert_eq!(selector.fields().count(), 2);
        }
    }
}
