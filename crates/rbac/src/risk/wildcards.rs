//! Rights that grow on their own. What a wildcard allows today is for the other risks to find.

use super::definition::{Escapes, Risk, Severity, Test};
use crate::Reach;

pub(super) static RISK: Risk = Risk {
    id: "wildcards",
    title: "use resources or verbs that no rule names",
    why: "A wildcard also grants whatever is installed later.",
    fix: "Name the groups, resources and verbs that it uses.",
    severity: Severity::High,
    escapes: Escapes::Never,
    test: Test::Matches(|right, _, catalog| {
        right.verb == "*" || catalog.reach(right) == Reach::Wildcard
    }),
};
