//! Rights over the roles and bindings from which everybody's cluster-wide access comes.

use super::definition::{CHANGE, Escapes, Grant, Risk, Severity, Test, cluster};
use crate::{RBAC, builtin};

const WRITES: Grant = cluster(CHANGE, RBAC, &["clusterrolebindings", "clusterroles"]);

pub(super) static RISK: Risk = Risk {
    id: "cluster-roles",
    title: "write ClusterRoles or their bindings",
    why: "Deleting or emptying them locks out every admin and controller, and the server checks \
          that against no other right. By creating them it can give its own cluster-wide rights \
          to anyone.",
    fix: "Limit the right to the install's own objects by name, or let an admin apply them.",
    severity: Severity::Critical,
    escapes: Escapes::Outside,
    test: Test::Otherwise(|right, place, _| {
        // The default bindings have the names of their roles. The empty name is a collection's.
        let is_others = |name: &str| name.is_empty() || builtin::cluster_role(name).is_some();
        WRITES.overlaps(right, place) && right.name().is_none_or(is_others)
    }),
};
