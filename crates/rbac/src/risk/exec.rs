//! Rights to get inside a running pod.

use super::definition::{EDIT, Escapes, Risk, Severity, Test, namespaced};

pub(super) static RISK: Risk = Risk {
    id: "exec",
    title: "enter running pods",
    why: "Inside a pod it has that pod's token, Secrets and network.",
    fix: "Bind the right only in the namespaces that it serves.",
    severity: Severity::Critical,
    escapes: Escapes::Outside,
    test: Test::Grants(&[
        // A WebSocket upgrade is a GET.
        namespaced(
            &["create", "get"],
            "",
            &["pods/exec", "pods/attach", "pods/portforward"],
        ),
        namespaced(EDIT, "", &["pods/ephemeralcontainers"]),
    ]),
};
