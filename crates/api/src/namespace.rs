//! Namespace names and globs. A pattern that parses is safe to put in a path or a header.

use std::{fmt, str::FromStr};

use wildmatch::WildMatch;

use crate::SyntaxError;

const MAX_LENGTH: usize = 63;

/// A namespace's name, or a glob with `*` and `?`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NamespacePattern(String);

impl NamespacePattern {
    /// The one namespace that this names, unless it is a glob.
    pub fn name(&self) -> Option<&str> {
        (!self.0.contains(['*', '?'])).then_some(&self.0)
    }

    /// Whether the pattern covers `namespace`.
    pub fn matches(&self, namespace: &str) -> bool {
        match self.name() {
            Some(name) => name == namespace,
            None => WildMatch::new(&self.0).matches(namespace),
        }
    }
}

impl FromStr for NamespacePattern {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let text = text.trim();
        let allowed = |c: &char| matches!(c, 'a'..='z' | '0'..='9' | '-' | '*' | '?');
        let fault = if text.is_empty() {
            "it is empty".to_owned()
        } else if let Some(c) = text.chars().find(|c| !allowed(c)) {
            format!("it holds {c:?}; use lower-case letters, digits and '-', or the globs * and ?")
        } else if text.starts_with('-') || text.ends_with('-') {
            "it starts or ends with '-'".to_owned()
        } else if text.len() > MAX_LENGTH {
            format!("it is longer than {MAX_LENGTH} characters")
        } else {
            return Ok(Self(text.to_owned()));
        };
        Err(SyntaxError(format!(
            "{text:?} is not a namespace name: {fault}"
        )))
    }
}

impl fmt::Display for NamespacePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_matches_itself_and_a_glob_its_family() {
        let name: NamespacePattern = " team ".parse().unwrap();
        assert!(name.matches("team") && !name.matches("team-a"));
        let glob: NamespacePattern = "team-*".parse().unwrap();
        assert!(glob.matches("team-a") && !glob.matches("my-team-a"));
        assert_eq!((name.name(), glob.name()), (Some("team"), None));
    }

    #[test]
    fn what_no_namespace_can_be_called_is_refused() {
        for text in ["", "A", "a/b", "..", "a b", "-a", "a-", &"a".repeat(64)] {
            assert!(text.parse::<NamespacePattern>().is_err(), "{text:?}");
        }
    }
}
