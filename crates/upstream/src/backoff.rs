//! The pauses between retries. They double while a fault lasts, and each is random, so that those
//! who failed together do not come back together.

use std::time::Duration;

use http::{HeaderMap, header};
use tokio::time::{Instant, sleep};

/// A series of growing pauses. Each lasts between half of its step and the whole.
#[derive(Debug, Clone)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    step: Duration,
    resumed: Instant,
}

impl Backoff {
    /// A series whose step starts at `first`, and doubles up to `longest`.
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self {
            first,
            longest,
            step: first,
            resumed: Instant::now(),
        }
    }

    /// Starts the series again. So does an attempt that outlasts three of the longest pauses.
    pub fn reset(&mut self) {
        self.step = self.first;
    }

    /// Whether the pauses have stopped growing.
    pub fn is_at_longest(&self) -> bool {
        self.step >= self.longest
    }

    /// Waits before the next attempt.
    pub async fn pause(&mut self) {
        self.pause_after(None).await;
    }

    /// The same, but for no less than an answer's `Retry-After`, of which the longest step counts at most.
    pub async fn pause_after(&mut self, answer: Option<&HeaderMap>) {
        if self.resumed.elapsed() > 3 * self.longest {
            self.reset();
        }
        sleep(self.advance(answer, fastrand::f64())).await;
        self.resumed = Instant::now();
    }

    /// The next pause, for a `luck` between 0 and 1.
    fn advance(&mut self, answer: Option<&HeaderMap>, luck: f64) -> Duration {
        let own = self.step.mul_f64(0.5 + luck / 2.0);
        self.step = (self.step * 2).min(self.longest);
        let asked = answer.and_then(retry_after).unwrap_or_default();
        own.max(asked.min(self.longest).mul_f64(1.0 + luck / 2.0))
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds = headers.get(header::RETRY_AFTER)?.to_str().ok()?;
    seconds.parse().ok().map(Duration::from_secs)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(retry_after: &str, luck: f64) -> [u128; 5] {
        let headers = HeaderMap::from_iter([(header::RETRY_AFTER, retry_after.parse().unwrap())]);
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(6));
        [(); 5].map(|()| backoff.advance(Some(&headers), luck).as_millis())
    }

    #[test]
    fn pauses_double_up_to_the_longest_and_vary_by_half() {
        assert_eq!(series("soon", 0.0), [500, 1000, 2000, 3000, 3000]);
        assert_eq!(series("soon", 1.0), [1000, 2000, 4000, 6000, 6000]);
    }

    #[test]
    fn retry_after_is_a_floor_that_cannot_stall_us() {
        assert_eq!(series("2", 0.0), [2000, 2000, 2000, 3000, 3000]);
        assert_eq!(series("2", 1.0), [3000, 3000, 4000, 6000, 6000]);
        assert_eq!(series("18446744073709551615", 0.0), [6000; 5]);
    }
}
