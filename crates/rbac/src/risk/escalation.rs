//! Rights that switch off the server's check that nobody grants more than they hold.

use super::definition::{Escapes, Risk, Severity, Test, cluster, namespaced};

pub(super) static RISK: Risk = Risk {
    id: "escalation",
    title: "grant itself rights that it lacks",
    why: "With `escalate` it can write any rule into a role, and with `bind` it can hand out a \
          role that it doesn't hold. Even in one namespace, that includes editing the \
          Namespace's pod-security label.",
    fix: "Drop `escalate`, and limit `bind` to named roles that you have read.",
    severity: Severity::Critical,
    escapes: Escapes::Anywhere,
    test: Test::Grants(&[
        namespaced(&["escalate", "bind"], crate::RBAC, &["roles"]),
        // A RoleBinding to a ClusterRole is authorized in the binding's namespace.
        namespaced(&["bind"], crate::RBAC, &["clusterroles"]),
        cluster(&["escalate"], crate::RBAC, &["clusterroles"]),
    ]),
};
