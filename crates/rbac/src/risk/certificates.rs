//! Rights to have the cluster's signers issue certificates.

use super::definition::{EDIT, Escapes, Grant, Risk, Severity, Test, cluster};
use crate::Right;

const GROUP: &str = "certificates.k8s.io";
const VERBS: &[&str] = &["approve", "sign", "attest"];
const APPROVAL: Grant = cluster(EDIT, GROUP, &["certificatesigningrequests/approval"]);
const SIGNERS: Grant = cluster(VERBS, GROUP, &["signers"]);

pub(super) static RISK: Risk = Risk {
    id: "certificates",
    title: "approve or sign certificate requests",
    why: "An approved client certificate is a login as whichever user it names.",
    fix: "Limit `approve` and `sign` to the install's own signer names, or drop them.",
    severity: Severity::Critical,
    escapes: Escapes::Outside,
    test: Test::Matches(|right, place, _| {
        APPROVAL.overlaps(right, place)
            || SIGNERS.overlaps(right, place) && !right.name().is_some_and(is_add_ons)
    }),
};

/// Whether a right is only checked in passing, before a write to a certificate request that takes a
/// right of its own. Add-ons such as cert-manager have `signers` in their own groups too.
pub(super) fn is_on_signers(right: &Right) -> bool {
    right.resource() == Some("signers")
        && (right.group() == Some(GROUP) || VERBS.contains(&right.verb.as_str()))
}

/// Whether a signer's name, `DOMAIN/PATH` or `DOMAIN/*`, is outside the domains of Kubernetes.
fn is_add_ons(name: &str) -> bool {
    name.split_once('/').is_some_and(|(domain, _)| {
        let domain = format!(".{domain}");
        !domain.ends_with(".kubernetes.io") && !domain.ends_with(".k8s.io")
    })
}
