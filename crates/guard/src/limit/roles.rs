//! ClusterRoles and ClusterRoleBindings that an operator makes as it runs.
//!
//! The server lets an account hand on what it holds. Its guarded writes would then be held by
//! somebody whom no guard matches, so only roles that read may be written or bound.

use std::collections::BTreeSet;

use super::{Checks, owned};
use crate::Scope;
use crate::cel::list;

pub(super) fn checks(install: &str, roles: &BTreeSet<String>, scope: &Scope) -> Checks {
    let mut checks = Checks::default();
    owned::require_label(&mut checks, install);
    // The roles that grant the install its rights carry its label too.
    checks.require(
        "variables.both.all(o, !o.metadata.name.startsWith('corral:') && !o.metadata.name.startsWith('system:'))",
        "its accounts may not write the roles and bindings of kube-corral or of Kubernetes",
    );
    // The old object is judged too. Had the install taken a name first, it would otherwise keep its
    // hold on what an admin later applies under that name.
    checks.require(
        "request.resource.resource != 'clusterroles' || variables.both.all(o,\n  !has(o.aggregationRule) && !o.metadata.labels.exists(k, k.contains('aggregate'))\n  && (!has(o.rules) || o.rules == null || o.rules.all(r, r.verbs.all(v, v in ['get', 'list', 'watch']))))",
        "its accounts may write only ClusterRoles that read, and that are not aggregated",
    );
    // A policy cannot read the labels of a subject's namespace.
    let by_name_alone = scope.keys().next().is_none();
    let named = Scope {
        selected: scope.selected.clone().filter(|_| by_name_alone),
        ..scope.clone()
    };
    let bindable = match Vec::from_iter(roles.iter().map(String::as_str)).join(", ") {
        none if none.is_empty() => "its accounts may bind no role cluster-wide".into(),
        roles => format!(
            "cluster-wide, its accounts may bind only {roles}, and only to service accounts of the scope"
        ),
    };
    checks.require(
        format!(
            "request.resource.resource != 'clusterrolebindings' || variables.both.all(o,\n  o.roleRef.name in {}\n  && o.?subjects.orValue([]).all(s, s.kind == 'ServiceAccount' && ({})))",
            list(roles),
            named.admits_name("s.namespace")
        ),
        bindable,
    );
    checks
}
