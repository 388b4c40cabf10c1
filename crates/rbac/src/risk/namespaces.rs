//! Rights over Namespace objects, whose labels decide which policies apply.

use super::definition::{EDIT, Escapes, Risk, Severity, Test, cluster, namespaced};
use crate::Right;

pub(super) static RISK: Risk = Risk {
    id: "namespaces",
    title: "create, delete or relabel Namespaces",
    why: "It can lift a namespace's pod-security label and then run a privileged pod, which \
          controls its node. Network policies and webhooks select by those labels too. \
          Deleting a Namespace deletes all that is in it.",
    fix: "Name the resources that it needs in place of a wildcard, and leave Namespaces to an \
          admin.",
    severity: Severity::High,
    escapes: Escapes::Anywhere,
    test: Test::Grants(&[
        // A request for a Namespace is authorized inside that namespace, so a RoleBinding confers it.
        namespaced(
            EDIT,
            "",
            &["namespaces", "namespaces/status", "namespaces/finalize"],
        ),
        cluster(&["create", "delete"], "", &["namespaces"]),
    ]),
};

/// Whether a right is on a Namespace that cannot exist, as no Namespace's name has a colon.
pub(super) fn names_none(right: &Right) -> bool {
    (right.group(), right.resource()) == (Some(""), Some("namespaces"))
        && right.name().is_some_and(|name| name.contains(':'))
}
