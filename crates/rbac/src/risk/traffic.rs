//! Rights to say where a Service's traffic goes.

use super::definition::{Escapes, Risk, Severity, Test, WRITE, namespaced};

pub(super) static RISK: Risk = Risk {
    id: "traffic",
    title: "redirect network traffic",
    why: "Endpoints, and the addresses in a Pod's or a Service's status, are trusted by every \
          node and ingress controller.",
    fix: "Bind the right only in the namespaces that it serves.",
    severity: Severity::High,
    escapes: Escapes::Outside,
    test: Test::Grants(&[
        namespaced(
            WRITE,
            "",
            &["endpoints", "services", "services/status", "pods/status"],
        ),
        namespaced(WRITE, "discovery.k8s.io", &["endpointslices"]),
    ]),
};
