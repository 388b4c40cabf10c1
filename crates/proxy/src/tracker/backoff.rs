//! Pauses that grow while the server keeps failing, and never past the polling interval.

use std::time::Duration;

use tokio::time::{Instant, sleep};

/// How often we ask for what we may not watch.
pub(super) const POLL: Duration = Duration::from_secs(10);
const FIRST: Duration = Duration::from_millis(250);

pub(super) struct Backoff {
    next: Duration,
    resumed: Instant,
}

impl Backoff {
    pub(super) fn new() -> Self {
        Self {
            next: FIRST,
            resumed: Instant::now(),
        }
    }

    /// Waits before the next attempt. One that lasted a while starts the series again.
    pub(super) async fn pause(&mut self) {
        if self.resumed.elapsed() > 3 * POLL {
            self.next = FIRST;
        }
        sleep(self.next.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        self.next = (self.next * 2).min(POLL);
        self.resumed = Instant::now();
    }
}
