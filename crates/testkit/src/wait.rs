//! Waiting for a condition, so that no test depends on a sleep being long enough.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// How long any one wait may take. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `probe` gives a value, and returns it.
#[track_caller]
pub fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    match poll(probe) {
        Some(value) => value,
        None => panic!("timed out waiting for {what}"),
    }
}

/// Polls until `probe` gives `expected`; a timeout shows the last value.
#[track_caller]
pub fn eventually_eq<T: PartialEq<U> + Debug, U: Debug>(
    what: &str,
    mut probe: impl FnMut() -> T,
    expected: U,
) {
    if poll(|| (probe() == expected).then_some(())).is_none() {
        assert_eq!(probe(), expected, "timed out waiting for {what}");
    }
}

pub(crate) fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    let mut pause = Duration::from_millis(2);
    loop {
        if let Some(value) = probe() {
            return Some(value);
        }
        if Instant::now() > deadline {
            return None;
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(100));
    }
}
