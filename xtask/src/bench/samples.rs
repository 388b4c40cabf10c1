//! Timing two ways of doing one thing, so that drift in the machine's speed hits both alike.

use std::io;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use wait4::Wait4;

const RUNS: usize = 3;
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

/// The least seconds, CPU seconds and peak MiB over a few runs, each after `prepare`.
pub(super) fn best(
    command: &mut Command,
    prepare: impl Fn() -> io::Result<()>,
) -> Result<[f64; 3]> {
    let mut best = [f64::MAX; 3];
    for _ in 0..RUNS {
        prepare()?;
        let start = Instant::now();
        let ended = command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?
            .wait4()?;
        ensure!(ended.status.success(), "{command:?} failed");
        let usage = ended.rusage;
        let figures = [
            start.elapsed().as_secs_f64(),
            (usage.utime + usage.stime).as_secs_f64(),
            usage.maxrss as f64 / f64::from(1 << 20),
        ];
        best = std::array::from_fn(|index| best[index].min(figures[index]));
    }
    Ok(best)
}
