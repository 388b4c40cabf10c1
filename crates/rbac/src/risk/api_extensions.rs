//! Rights over which APIs the cluster serves.

use super::definition::{CHANGE, Escapes, Risk, Severity, Test, cluster};

pub(super) static RISK: Risk = Risk {
    id: "api-extensions",
    title: "change CRDs or API services",
    why: "Deleting a CRD deletes its objects in every namespace, and a conversion webhook or an \
          APIService receives every tenant's objects.",
    fix: "Let an admin install them, and keep read access only.",
    severity: Severity::High,
    escapes: Escapes::Outside,
    test: Test::Grants(&[
        cluster(
            CHANGE,
            "apiextensions.k8s.io",
            &["customresourcedefinitions"],
        ),
        cluster(CHANGE, "apiregistration.k8s.io", &["apiservices"]),
    ]),
};
