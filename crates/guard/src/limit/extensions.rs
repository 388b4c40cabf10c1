//! CRDs and APIServices. Every tenant depends on them, so only a CA and the stored versions may change.

use std::collections::BTreeSet;

use super::{Checks, owned};
use crate::cel::{list, same_except, text};

/// Other controllers act on annotations and owner references, so those are as fixed as the spec.
fn require_same_metadata(checks: &mut Checks, what: &str) {
    let volatile = ["generation", "managedFields", "resourceVersion"];
    let same = same_except(
        "variables.new.metadata",
        "variables.old.metadata",
        &volatile,
    );
    checks.require(
        format!("request.operation != 'UPDATE'\n|| {same}"),
        format!(
            "its accounts may not change the labels, annotations, owners or finalizers of {what}"
        ),
    );
}

pub(super) fn definitions(install: &str, names: &BTreeSet<String>) -> Checks {
    let mut checks = Checks::default();
    checks.require(
        format!(
            "request.operation != 'DELETE' && variables.new.metadata.name in {}",
            list(names)
        ),
        "its accounts may not delete a CRD, or write one that the admin was not asked to apply",
    );
    // Many programs create their CRDs at start, and go on only if the answer is "already exists".
    checks.require(
        "request.operation != 'CREATE' || !variables.new.spec.?conversion.?webhook.hasValue()",
        "its accounts may not create a CRD that has a conversion webhook",
    );
    let [new, old] = ["new", "old"].map(|one| format!("variables.{one}.spec"));
    let same = |path: &str, key| same_except(&(new.clone() + path), &(old.clone() + path), &[key]);
    let is_own = format!(
        "{old}.?conversion.?webhook.?clientConfig.?service.?namespace.orValue('') == {}",
        text(install)
    );
    let only_ca = [
        is_own,
        format!("{new}.?conversion.?webhook.?clientConfig.hasValue()"),
        same(".conversion", "webhook"),
        same(".conversion.webhook", "clientConfig"),
        same(".conversion.webhook.clientConfig", "caBundle"),
    ];
    checks.define("onlyItsOwnCA", only_ca.join("\n&& "));
    checks.require(
        format!(
            "request.operation != 'UPDATE'\n|| {}\n&& ({new}.?conversion == {old}.?conversion || variables.onlyItsOwnCA)",
            same("", "conversion")
        ),
        "of a CRD's spec, its accounts may change only the CA of their own conversion webhook. An admin must apply a new version of a CRD",
    );
    let status = same_except(
        "variables.new.status",
        "variables.old.status",
        &["storedVersions"],
    );
    checks.require(
        format!("request.operation != 'UPDATE'\n|| {status}"),
        "of a CRD's status, its accounts may change only the stored versions",
    );
    require_same_metadata(&mut checks, "a CRD");
    checks
}

pub(super) fn api_services(install: &str, names: &BTreeSet<String>) -> Checks {
    let mut checks = Checks::default();
    owned::require_label(&mut checks, install);
    checks.require(
        format!(
            "request.operation == 'UPDATE' && variables.new.metadata.name in {}\n&& variables.new.?status == variables.old.?status\n&& {}",
            list(names),
            same_except("variables.new.spec", "variables.old.spec", &["caBundle"])
        ),
        "its accounts may change only the CA of their own APIServices",
    );
    require_same_metadata(&mut checks, "an APIService");
    checks
}
