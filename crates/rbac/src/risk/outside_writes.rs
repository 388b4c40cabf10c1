//! Writes in other people's namespaces that no more specific risk explains.

use super::cluster_writes::writes;
use super::definition::{Escapes, Risk, Severity, Test, Where};
use crate::Reach;

pub(super) static RISK: Risk = Risk {
    id: "outside-writes",
    title: "write in namespaces outside its scope",
    why: "It can change or delete other tenants' objects, or have their operators act for it.",
    fix: "Bind the right only in the namespaces that it serves.",
    severity: Severity::High,
    escapes: Escapes::Outside,
    test: Test::Otherwise(|right, place, catalog| {
        place != Where::Namespace
            && writes(right)
            && matches!(
                catalog.reach(right),
                Reach::Namespaced | Reach::Wildcard | Reach::Unknown
            )
    }),
};
