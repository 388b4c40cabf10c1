//! What must hold of each parser for any input. A module's `check` panics where it does not.
//!
//! The fuzz targets call these, and a test runs each on its seeds, which include every input that
//! once failed.

#![allow(clippy::unwrap_used, reason = "a panic is how a property fails")]

pub mod certificates;
mod frames;
pub mod json;
pub mod kubeconfigs;
pub mod logs;
pub mod namespaces;
pub mod protobuf;
pub mod requests;
mod saving;
pub mod selectors;
pub mod tokens;
pub mod yaml;

#[cfg(test)]
mod tests {
    use std::{fs, panic, path::Path};

    use super::*;

    fn replay(target: &str, check: fn(&[u8])) {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds");
        let seeds = fs::read_dir(folder.join(target)).unwrap();
        let seeds: Vec<_> = seeds.map(|entry| entry.unwrap().path()).collect();
        assert!(!seeds.is_empty(), "{target} has no seeds");
        for seed in seeds {
            let input = fs::read(&seed).unwrap();
            let outcome = panic::catch_unwind(|| check(&input));
            assert!(outcome.is_ok(), "{}", seed.display());
        }
    }

    #[test]
    fn every_seed_and_past_finding_passes() {
        replay("certificates", certificates::check);
        replay("json", json::check);
        replay("kubeconfigs", kubeconfigs::check);
        replay("logs", logs::check);
        replay("namespaces", namespaces::check);
        replay("protobuf", protobuf::check);
        replay("requests", requests::check);
        replay("selectors", selectors::check);
        replay("tokens", tokens::check);
        replay("yaml", yaml::check);
    }
}
