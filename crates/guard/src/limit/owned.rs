//! Cluster-scoped objects that are the install's because they carry its label.

use std::collections::BTreeSet;

use corral_api::INSTALL_LABEL;

use super::Checks;
use crate::cel::{list, owner, text};

/// Requires the label before the write and after it, so that no object is taken or given away.
pub(super) fn require_label(checks: &mut Checks, install: &str) {
    checks.define(
        "both",
        "[variables.old, variables.new].filter(o, o != null)",
    );
    checks.require(
        format!("variables.both.all(o, {} == {})", owner("o"), text(install)),
        format!("its accounts may write only objects that have the label {INSTALL_LABEL}={install}, and must keep that label. An admin can hand one over by labelling it"),
    );
}

pub(super) fn objects(install: &str, foreign: &BTreeSet<String>) -> Checks {
    let mut checks = Checks::default();
    require_label(&mut checks, install);
    // The rights are bound cluster-wide, so a kind that turns out to be namespaced would be open everywhere.
    checks.require(
        "request.?namespace.orValue('') == ''",
        "its accounts hold these rights only for cluster-scoped objects",
    );
    if !foreign.is_empty() {
        checks.require(
            format!(
                "request.operation != 'CREATE'\n|| !(request.resource.resource + '.' + request.resource.group in {})",
                list(foreign)
            ),
            "its accounts may not create cluster-scoped objects of another add-on's kind",
        );
    }
    checks.require(
        "variables.new == null\n|| variables.new.metadata.?annotations.orValue({}).all(k, !k.endsWith('is-default-class')\n  || variables.old != null && variables.old.metadata.?annotations[?k] == variables.new.metadata.?annotations[?k])",
        "its accounts may not make a class the cluster's default",
    );
    checks
}
