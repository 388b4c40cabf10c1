//! Rights to make requests as somebody else.

use super::definition::{Escapes, Risk, Severity, Test, cluster, namespaced};
use crate::reach::AUTHENTICATION;

pub(super) static RISK: Risk = Risk {
    id: "impersonation",
    title: "act as another user or account",
    why: "It gets every right of whoever it impersonates.",
    fix: "Drop `impersonate`, or limit it to named service accounts in its own namespaces.",
    severity: Severity::Critical,
    escapes: Escapes::Outside,
    test: Test::Grants(&[
        namespaced(&["impersonate"], "", &["serviceaccounts"]),
        cluster(&["impersonate"], "", &["users", "groups"]),
        cluster(&["impersonate"], AUTHENTICATION, &["uids", "userextras/*"]),
        // Constrained impersonation. What it may be used for is in other rules, perhaps elsewhere.
        namespaced(
            &["impersonate:serviceaccount"],
            AUTHENTICATION,
            &["serviceaccounts"],
        ),
        cluster(
            &["impersonate:user-info"],
            AUTHENTICATION,
            &["users", "groups", "uids", "userextras/*"],
        ),
        cluster(
            &["impersonate:arbitrary-node", "impersonate:associated-node"],
            AUTHENTICATION,
            &["nodes"],
        ),
    ]),
};
