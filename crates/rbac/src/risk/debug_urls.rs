//! Reads of the paths that show the inside of the API server and of its node.

use super::definition::{Escapes, Risk, Severity, Test, Where};
use crate::Right;

const PATHS: [&str; 4] = ["/debug/pprof", "/debug/pprof/*", "/logs", "/logs/*"];

pub(super) static RISK: Risk = Risk {
    id: "debug-urls",
    title: "read the API server's profiles or its node's logs",
    why: "`/logs` serves `/var/log` of a control-plane node, which can hold the audit log and \
          pods' logs. `/debug/pprof` shows the server's command line and internals, and \
          profiling slows it for everyone.",
    fix: "Name the paths that it needs, such as `/metrics`, in place of a wildcard.",
    severity: Severity::High,
    escapes: Escapes::Outside,
    test: Test::Matches(|right, place, _| {
        let reads = |path: &&str| right.meet(&Right::url("get", path)).is_some();
        place == Where::Cluster && PATHS.iter().any(reads)
    }),
};
