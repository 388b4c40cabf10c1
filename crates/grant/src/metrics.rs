//! Readiness and Prometheus metrics. No label holds a namespace or a subject.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use corral_server::Probed;
use prometheus_client::{
    encoding::text,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::Outcome;

type CounterBy = Family<[(&'static str, &'static str); 1], Counter>;

#[derive(Default)]
pub(crate) struct Metrics {
    ready: AtomicBool,
    passes: CounterBy,
    changes: CounterBy,
    namespaces: Gauge,
    failures: Gauge,
    last_success: Gauge,
}

impl Metrics {
    /// Counts a pass, which has no outcome if a list failed.
    pub(crate) fn record(&self, outcome: Option<&Outcome>) {
        let result = match outcome {
            None => "list_failed",
            Some(outcome) if outcome.failures.is_empty() => "ok",
            Some(_) => "incomplete",
        };
        self.passes.get_or_create(&[("result", result)]).inc();
        let Some(outcome) = outcome else { return };
        for change in &outcome.changes {
            let action = [("action", change.action.verb())];
            self.changes.get_or_create(&action).inc();
        }
        self.namespaces.set(outcome.selected as i64);
        self.failures.set(outcome.failures.len() as i64);
        if outcome.failures.is_empty() {
            self.last_success.set(jiff::Timestamp::now().as_second());
        }
        self.ready.store(true, Relaxed);
    }
}

impl Probed for Metrics {
    fn is_ready(&self) -> bool {
        self.ready.load(Relaxed)
    }

    fn metrics(&self) -> String {
        let mut all = Registry::with_prefix("kube_corral_grant");
        all.register("passes", "Passes over the cluster", self.passes.clone());
        all.register("changes", "RoleBindings written", self.changes.clone());
        for (name, help, gauge) in [
            ("namespaces", "Namespaces in the scope", &self.namespaces),
            (
                "failures",
                "Namespaces that the last pass could not put right",
                &self.failures,
            ),
            (
                "last_success_timestamp_seconds",
                "When a pass last ended with no failure",
                &self.last_success,
            ),
        ] {
            all.register(name, help, gauge.clone());
        }
        let mut page = String::new();
        // Writing to a string cannot fail.
        _ = text::encode(&mut page, &all);
        page
    }
}
