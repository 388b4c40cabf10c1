//! Names with globs, since a chart puts the release's name into most of its own.

use wildmatch::WildMatch;

use crate::word::{checked_text, made_of};

checked_text!(
    /// A name in which `*` stands for any text.
    Pattern,
    |text| made_of(text, "-_./:*")
);

impl Pattern {
    /// Whether it matches the whole of `name`.
    pub fn matches(&self, name: &str) -> bool {
        WildMatch::new(&self.0).matches(name)
    }

    /// Whether it matches as many of the repository's last path parts as it has itself.
    pub(crate) fn matches_repository(&self, repository: &str) -> bool {
        let before = repository
            .rmatch_indices('/')
            .nth(self.0.matches('/').count());
        self.matches(&repository[before.map_or(0, |(slash, _)| slash + 1)..])
    }
}

pub(crate) fn any_matches(patterns: &[Pattern], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(name))
}
