//! Lists and frames, against prost and serde as independent readers and writers.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod edits;
mod frames;
mod hostile;
mod oracle;
mod pages;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
