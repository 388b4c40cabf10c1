//! Writes to cluster-scoped objects that no more specific risk explains.

use super::{Escapes, Risk, Severity, Test, Where, writes};
use crate::Reach;

pub(super) static RISK: Risk = Risk {
    id: "cluster-writes",
    title: "write objects that the whole cluster shares",
    why: "Every tenant depends on them. An operator that sees only some namespaces may also \
          prune them for things that it takes to be gone.",
    fix: "Drop the right unless the admin accepts that this install manages them for everyone.",
    severity: Severity::Medium,
    escapes: Escapes::Outside,
    test: Test::Otherwise(|right, place, catalog| {
        place == Where::Cluster
            && writes(right)
            && matches!(catalog.reach(right), Reach::Cluster | Reach::Url)
    }),
};
