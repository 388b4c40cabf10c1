//! The selectors of aggregated roles. Only a narrow one may stay live, since the cluster's other roles are unknown.

use std::collections::BTreeSet;

use corral_api::{INSTALL_LABEL, RBAC};
use corral_guard::is_reserved_domain;
use corral_manifest::{Object, items};
use serde_json::Value;

/// Whether an aggregated role's selector takes in only roles that were labelled for it. One that
/// requires no key of its own could take in `cluster-admin`.
pub(crate) fn is_narrow_selector(selector: &Value) -> bool {
    let labels = selector["matchLabels"].as_object().into_iter().flatten();
    let expressions = items(&selector["matchExpressions"]);
    let required = expressions.filter(|one| one["operator"] == "In" || one["operator"] == "Exists");
    let mut keys =
        (labels.map(|(key, _)| key.as_str())).chain(required.filter_map(|one| one["key"].as_str()));
    keys.any(|key| {
        key != INSTALL_LABEL
            && key
                .split_once('/')
                .is_none_or(|(domain, _)| !is_reserved_domain(domain))
    })
}

/// The names of the ClusterRoles that have a selector which is not narrow.
pub(crate) fn wide_aggregates(objects: &[Object]) -> BTreeSet<String> {
    let is_wide = |role: &&Object| {
        let mut selectors = items(&role.value()["aggregationRule"]["clusterRoleSelectors"]);
        role.is(RBAC, "ClusterRole") && !selectors.all(is_narrow_selector)
    };
    objects
        .iter()
        .filter(is_wide)
        .map(|role| role.name().into())
        .collect()
}
