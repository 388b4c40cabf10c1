//! Prometheus metrics. No label holds a user, a namespace or anything else that a caller chooses.

use std::time::Duration;

use corral_api::Verb;
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

pub(crate) struct Metrics {
    registry: Registry,
    requests: Family<Answered, Counter>,
    durations: Family<Asked, Histogram>,
    in_flight: Family<Asked, Gauge>,
    tasks: Gauge,
    pub(crate) connections: Gauge,
    pub(crate) upstream_lists: Counter,
    pub(crate) upstream_watches: Gauge,
    pub(crate) upstream_reconnects: Counter,
    pub(crate) watches_expired: Counter,
    pub(crate) config_rejected: Gauge,
    pub(crate) lease_held: Gauge,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Asked {
    verb: &'static str,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Answered {
    verb: &'static str,
    code: u16,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("kube_corral");
        let all = &mut registry;
        let seconds: fn() -> Histogram = || Histogram::new(exponential_buckets(0.001, 4.0, 9));
        Self {
            requests: add(all, "requests", "Requests answered", Family::default()),
            durations: add(
                all,
                "request_duration_seconds",
                "Time until the answer's headers",
                Family::new_with_constructor(seconds),
            ),
            in_flight: add(
                all,
                "requests_in_flight",
                "Requests whose answer has not ended",
                Family::default(),
            ),
            tasks: add(
                all,
                "tasks",
                "Live tasks of the async runtime",
                Gauge::default(),
            ),
            connections: add(
                all,
                "connections",
                "Open connections from clients",
                Gauge::default(),
            ),
            upstream_lists: add(
                all,
                "upstream_lists",
                "Upstream lists made for merged views",
                Counter::default(),
            ),
            upstream_watches: add(
                all,
                "upstream_watches",
                "Open upstream watches of merged views",
                Gauge::default(),
            ),
            upstream_reconnects: add(
                all,
                "upstream_reconnects",
                "Upstream watches that ended before their client's",
                Counter::default(),
            ),
            watches_expired: add(
                all,
                "watches_expired",
                "Merged watches ended with 410, after which the client lists again",
                Counter::default(),
            ),
            config_rejected: add(
                all,
                "config_rejected",
                "1 while a gateway keeps an older configuration, because its files are at fault",
                Gauge::default(),
            ),
            lease_held: add(
                all,
                "lease_held",
                "1 while this replica of a gateway holds the Lease and serves",
                Gauge::default(),
            ),
            registry,
        }
    }
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub(crate) fn record(&self, verb: Verb, code: u16, elapsed: Duration) {
        let verb = verb.as_str();
        self.requests.get_or_create(&Answered { verb, code }).inc();
        self.durations
            .get_or_create(&Asked { verb })
            .observe(elapsed.as_secs_f64());
    }

    pub(crate) fn in_flight(&self, verb: Verb) -> Gauge {
        self.in_flight.get_or_create_owned(&Asked {
            verb: verb.as_str(),
        })
    }

    /// All of them, as OpenMetrics text.
    pub(crate) fn render(&self) -> String {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.tasks.set(runtime.metrics().num_alive_tasks() as i64);
        }
        let mut page = String::new();
        // Writing to a string cannot fail.
        _ = text::encode(&mut page, &self.registry);
        page
    }
}

/// Keeps a gauge one higher for as long as it lives.
pub(crate) struct Raised(Gauge);

impl Raised {
    pub(crate) fn new(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Raised {
    fn drop(&mut self) {
        self.0.dec();
    }
}
