//! Rights over what the server does to every write.

use super::definition::{CHANGE, Escapes, Risk, Severity, Test, cluster};

pub(super) static RISK: Risk = Risk {
    id: "admission",
    title: "change admission webhooks or policies",
    why: "A webhook sees, and can rewrite or refuse, writes in every namespace, Secrets \
          included. Whoever can edit one, even only its own, can remove its namespaceSelector.",
    fix: "Let an admin own the configuration and supply its CA bundle.",
    severity: Severity::Critical,
    escapes: Escapes::Outside,
    test: Test::Grants(&[cluster(
        CHANGE,
        "admissionregistration.k8s.io",
        &[
            "mutatingwebhookconfigurations",
            "validatingwebhookconfigurations",
            "mutatingadmissionpolicies",
            "mutatingadmissionpolicybindings",
            "validatingadmissionpolicies",
            "validatingadmissionpolicybindings",
        ],
    )]),
};
