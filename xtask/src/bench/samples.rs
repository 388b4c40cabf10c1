//! Timing two ways of doing one thing, so that drift in the machine's speed hits both alike.

use std::time::{Duration, Instant};

const WARM_UP: usize = 2;

pub(super) fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

pub(super) fn print_heading() {
    println!("| Work | Direct: median (p10–p90) | Through the proxy | Ratio of medians |");
    println!("|---|---|---|---|");
}

/// Runs both `rounds` times, taking turns to go first, and prints a table row.
pub(super) fn compare(
    label: &str,
    rounds: usize,
    mut direct: impl FnMut() -> Duration,
    mut proxied: impl FnMut() -> Duration,
) {
    let pairs = (0..WARM_UP + rounds).map(|round| {
        if round % 2 == 0 {
            (direct(), proxied())
        } else {
            let first = proxied();
            (direct(), first)
        }
    });
    let (direct, proxied): (Vec<_>, Vec<_>) = pairs.skip(WARM_UP).unzip();
    let [direct, proxied] = [direct, proxied].map(percentiles);
    let ratio = proxied[1] / direct[1];
    let [direct, proxied] = [direct, proxied].map(|[low, median, high]| {
        let places = if median < 10.0 { 2 } else { 0 };
        format!("{median:.places$} ms ({low:.places$}–{high:.places$})")
    });
    println!("| {label} | {direct} | {proxied} | {ratio:.2} |");
}

/// The 10th, 50th and 90th, in milliseconds.
fn percentiles(mut times: Vec<Duration>) -> [f64; 3] {
    times.sort();
    [10, 50, 90].map(|percent| times[times.len() * percent / 100].as_secs_f64() * 1000.0)
}
