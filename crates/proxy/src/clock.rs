//! The time that the pure state machines are given: the age of this process.

use std::{sync::LazyLock, time::Duration};

use tokio::time::Instant;

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

pub(crate) fn now() -> Duration {
    ORIGIN.elapsed()
}

/// The moment at which the process has this age.
pub(crate) fn at(age: Duration) -> Option<Instant> {
    ORIGIN.checked_add(age)
}
