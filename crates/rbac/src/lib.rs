//! The algebra of Kubernetes RBAC rules, and which rights are dangerous.
//!
//! Rules are broken into single [`Right`]s, as the API server's escalation check breaks them. All
//! reasoning happens on sets of those, [`Rights`], which become rules again only to be written.

mod aggregate;
pub mod builtin;
mod catalog;
mod merge;
mod reach;
mod right;
mod rights;
pub mod risk;
mod rule;
mod selector;

pub use aggregate::{ClusterRole, aggregate};
pub use catalog::{Catalog, Resource};
pub use reach::{Reach, Split};
pub use right::{Right, Target};
pub use rights::Rights;
pub use rule::{PolicyRule, RuleError};
pub use selector::{Operator, Selector};

/// The API group of roles and bindings.
pub const RBAC: &str = "rbac.authorization.k8s.io";

/// What every custom resource supports, in the order in which people expect to read verbs.
pub const STANDARD_VERBS: [&str; 8] = [
    "get",
    "list",
    "watch",
    "create",
    "update",
    "patch",
    "delete",
    "deletecollection",
];
