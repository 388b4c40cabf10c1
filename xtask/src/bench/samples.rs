//! Measuring several ways of doing one thing, so that drift in the machine's speed hits all alike.

use std::fmt;
use std::io;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use wait4::Wait4;

use super::usage::Meter;

const RUNS: usize = 3;

/// The milliseconds that `work` takes, and its result.
pub(super) fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let start = Instant::now();
    let result = work();
    (start.elapsed().as_secs_f64() * 1000.0, result)
}

/// What one round cost, in milliseconds.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) time: f64,
    /// The CPU time of whatever stands between the client and the server.
    pub(super) cpu: f64,
    /// That of the server.
    pub(super) server: f64,
}

impl Sample {
    pub(super) fn of<T>(
        between: &Meter,
        server: &Meter,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<(Self, T)> {
        let before = (between.cpu(), server.cpu());
        let (time, result) = timed(work);
        let (cpu, server) = (between.cpu() - before.0, server.cpu() - before.1);
        Ok((Self { time, cpu, server }, result?))
    }
}

/// Runs each contender `rounds` times after `warm_up` more, taking turns to go first.
pub(super) fn interleave<T, const N: usize>(
    warm_up: usize,
    rounds: usize,
    contenders: [&mut dyn FnMut() -> Result<T>; N],
) -> Result<[Vec<T>; N]> {
    let mut results = std::array::from_fn(|_| Vec::new());
    for round in 0..warm_up + rounds {
        for index in (0..N).map(|turn| (round + turn) % N) {
            let result = contenders[index]()?;
            if round >= warm_up {
                results[index].push(result);
            }
        }
    }
    Ok(results)
}

/// One figure from every round. It prints as the median, then the 10th to the 90th percentile.
pub(super) struct Spread(Vec<f64>);

impl Spread {
    pub(super) fn of<T>(rounds: impl IntoIterator<Item = T>, figure: impl Fn(T) -> f64) -> Self {
        let mut figures: Vec<_> = rounds.into_iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        Self(figures)
    }

    pub(super) fn median(&self) -> f64 {
        self.percentile(50)
    }

    /// For CPU time, which garbage collection makes lumpy.
    pub(super) fn mean(&self) -> f64 {
        self.0.iter().sum::<f64>() / self.0.len() as f64
    }

    pub(super) fn percentile(&self, percent: usize) -> f64 {
        self.0[self.0.len() * percent / 100]
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [low, median, high] = [10, 50, 90].map(|percent| short(self.percentile(percent)));
        write!(f, "{median} ({low}–{high})")
    }
}

/// `figure` with no more digits than a measurement deserves.
pub(super) fn short(figure: f64) -> String {
    let places = [100.0, 10.0].iter().filter(|n| figure.abs() < **n).count();
    format!("{figure:.places$}")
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
