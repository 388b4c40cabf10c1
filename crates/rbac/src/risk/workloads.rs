//! Rights to decide what runs in a pod.

use super::definition::{Escapes, Risk, Severity, Test, WRITE, namespaced};

pub(super) static RISK: Risk = Risk {
    id: "workloads",
    title: "create or change workloads",
    why: "A pod can run as any service account of its namespace and mount any Secret there, and, \
          unless Pod Security forbids it, the node's disk.",
    fix: "Bind the right only in the namespaces that it serves, and enforce Pod Security there.",
    severity: Severity::Critical,
    escapes: Escapes::Outside,
    test: Test::Grants(&[
        namespaced(WRITE, "", &["pods", "replicationcontrollers"]),
        namespaced(
            WRITE,
            "apps",
            &["daemonsets", "deployments", "replicasets", "statefulsets"],
        ),
        namespaced(WRITE, "batch", &["cronjobs", "jobs"]),
    ]),
};
