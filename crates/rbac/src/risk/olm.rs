//! Rights over the objects that tell the Operator Lifecycle Manager what to install, and where.

use super::definition::{Escapes, Risk, Severity, Test, WRITE, namespaced};

pub(super) static RISK: Risk = Risk {
    id: "olm",
    title: "have OLM install operators or widen their reach",
    why: "Where OLM runs, it acts on these objects with its own cluster-wide rights. It grants an \
          operator whatever its bundle asks for, in whichever namespaces the OperatorGroup names.",
    fix: "Name the resources that it needs in place of a wildcard, and leave OLM's objects to an \
          admin.",
    severity: Severity::Critical,
    escapes: Escapes::Anywhere,
    test: Test::Grants(&[namespaced(
        WRITE,
        "operators.coreos.com",
        &[
            "catalogsources",
            "clusterserviceversions",
            "installplans",
            // The steps that OLM carries out, and the namespaces that it grants in, are in a status.
            "installplans/status",
            "operatorgroups",
            "operatorgroups/status",
            "subscriptions",
        ],
    )]),
};
