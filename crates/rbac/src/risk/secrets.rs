//! Rights that reveal the contents of Secrets.

use super::definition::{Escapes, Risk, Severity, Test, namespaced};

pub(super) static RISK: Risk = Risk {
    id: "secrets",
    title: "read Secrets",
    why: "Secrets hold other workloads' credentials. `list` and `watch` return their contents \
          just as `get` does, and so does the answer to a `patch` or a `deletecollection`.",
    fix: "Bind the right only in the namespaces that it serves, and by name where you can.",
    severity: Severity::Critical,
    escapes: Escapes::Outside,
    test: Test::Grants(&[namespaced(
        &["get", "list", "watch", "patch", "deletecollection"],
        "",
        &["secrets"],
    )]),
};
