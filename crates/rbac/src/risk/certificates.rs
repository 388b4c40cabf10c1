//! Rights to have the cluster's signers issue certificates.

use super::{EDIT, Escapes, Risk, Severity, Test, cluster};

pub(super) static RISK: Risk = Risk {
    id: "certificates",
    title: "approve or sign certificate requests",
    why: "An approved client certificate is a login as whichever user it names.",
    fix: "Limit `approve` and `sign` to the install's own signer names, or drop them.",
    severity: Severity::Critical,
    escapes: Escapes::Outside,
    test: Test::Grants(&[
        cluster(
            EDIT,
            "certificates.k8s.io",
            &["certificatesigningrequests/approval"],
        ),
        cluster(
            &["approve", "sign", "attest"],
            "certificates.k8s.io",
            &["signers"],
        ),
    ]),
};
