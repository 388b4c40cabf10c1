//! Reads in other people's namespaces that no more specific risk explains.

use super::definition::{Escapes, Risk, Severity, Test, Where};
use crate::Reach;

pub(super) static RISK: Risk = Risk {
    id: "outside-reads",
    title: "read in namespaces outside its scope",
    why: "Other tenants' objects show their configuration, which often holds more than it \
          should.",
    fix: "Bind the right only in the namespaces that it serves.",
    severity: Severity::Medium,
    escapes: Escapes::Never,
    test: Test::Otherwise(|right, place, catalog| {
        place != Where::Namespace
            && right.is_read()
            && matches!(
                catalog.reach(right),
                Reach::Namespaced | Reach::Wildcard | Reach::Unknown
            )
    }),
};
