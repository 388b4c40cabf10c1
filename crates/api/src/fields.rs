//! Field selectors: `a=b,c!=d`, with backslash escapes in values.

use std::{fmt, str::FromStr};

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
    ///
    /// It requires no other value of `field`, since the authorizer would take either for the name.
    /// Such a term becomes `field!=value`, which leaves nothing selected all the same.
    pub fn narrow(selector: &str, field: &str, value: &str) -> String {
        let ours = |equal| Term {
            field: field.into(),
            equal,
            value: value.into(),
        };
        let Ok(Self(terms)) = selector.parse() else {
            // The server says best what is wrong with it.
            return format!("{},{selector}", ours(true));
        };
        let theirs = terms.into_iter().map(|term| match term {
            _ if term.equal && term.field == field && term.value != value => ours(false),
            term => term,
        });
        spell([ours(true)].into_iter().chain(theirs))
    }

    /// The selector's text with `to` wherever it compares `field` with `from`, if it does.
    pub fn replace(&self, field: &str, from: &str, to: &str) -> Option<String> {
        let is_replaced = |term: &Term| term.field == field && term.value == from;
        let terms = self.0.iter().map(|term| Term {
            value: (if is_replaced(term) { to } else { &term.value }).into(),
            ..term.clone()
        });
        (self.0.iter().any(is_replaced)).then(|| spell(terms))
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

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = (self.value.replace('\\', r"\\"))
            .replace(',', r"\,")
            .replace('=', r"\=");
        let operator = if self.equal { "=" } else { "!=" };
        write!(f, "{}{operator}{value}", self.field)
    }
}

fn spell(terms: impl Iterator<Item = Term>) -> String {
    Vec::from_iter(terms.map(|term| term.to_string())).join(",")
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

    #[test]
    fn a_narrowed_selector_requires_one_name_only() {
        let narrowed = FieldSelector::narrow("n=a,x=y,n==b,n!=c", "n", "b");
        assert_eq!(narrowed, "n=b,n!=b,x=y,n=b,n!=c");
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
