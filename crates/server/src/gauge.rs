//! Counting what is open.

use prometheus_client::metrics::gauge::Gauge;

/// Keeps a gauge one higher for as long as it lives.
pub struct Raised(Gauge);

impl Raised {
    /// Raises `gauge`.
    pub fn new(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Raised {
    fn drop(&mut self) {
        self.0.dec();
    }
}
