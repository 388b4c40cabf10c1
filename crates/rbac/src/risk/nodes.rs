//! Rights over nodes and their kubelets.

use super::definition::{Escapes, Risk, Severity, Test, WRITE, cluster};

pub(super) static RISK: Risk = Risk {
    id: "nodes",
    title: "control nodes or their kubelets",
    why: "`nodes/proxy` runs commands in any pod on a node, even with `get` alone. Editing a \
          Node draws other tenants' pods to it, or evicts them. `nodes/log` reads every \
          pod's logs.",
    fix: "For metrics use `nodes/metrics` or `nodes/stats`; drop the rest.",
    severity: Severity::Critical,
    escapes: Escapes::Outside,
    test: Test::Grants(&[
        cluster(
            &["get", "create", "update", "patch", "delete"],
            "",
            &["nodes/proxy"],
        ),
        cluster(WRITE, "", &["nodes", "nodes/status"]),
        cluster(&["delete", "deletecollection"], "", &["nodes"]),
        cluster(&["get"], "", &["nodes/log"]),
    ]),
};
