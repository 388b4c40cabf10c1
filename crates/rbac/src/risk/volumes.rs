//! Rights to define storage.

use super::definition::{Escapes, Risk, Severity, Test, WRITE, cluster};

pub(super) static RISK: Risk = Risk {
    id: "volumes",
    title: "write PersistentVolumes",
    why: "A PersistentVolume can point at a node's disk or at another tenant's data, and Pod \
          Security does not look at it.",
    fix: "Use claims on an existing StorageClass instead.",
    severity: Severity::High,
    escapes: Escapes::Outside,
    test: Test::Grants(&[cluster(WRITE, "", &["persistentvolumes"])]),
};
