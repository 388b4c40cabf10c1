//! Rights to obtain a service account's token.

use super::definition::{Escapes, Risk, Severity, Test, namespaced};

pub(super) static RISK: Risk = Risk {
    id: "tokens",
    title: "get tokens for service accounts",
    why: "With an account's token it has all of that account's rights.",
    fix: "Limit the right to named accounts in its own namespaces.",
    severity: Severity::Critical,
    escapes: Escapes::Outside,
    test: Test::Grants(&[namespaced(&["create"], "", &["serviceaccounts/token"])]),
};
