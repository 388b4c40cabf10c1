//! A client that writes to several namespaces while their upstream watches overtake each other.
//!
//! It takes a version at or above one of its acknowledged writes as proof that it has that write's
//! event, as kube-controller-manager does.

use std::time::Duration;

use corral_api::Revision;
use fastrand::Rng;

use super::{
    driver::Driver,
    store::{NAMESPACES, Store},
};
use crate::{History, Membership, Output, watch::Safeguard};

/// Longer than a run, so that no wait runs out.
const BOUND: Duration = Duration::from_secs(60);

/// Returns how many writes were acknowledged.
fn run(seed: u64) -> Result<usize, String> {
    let (mut rng, mut store, mut history) =
        (Rng::with_seed(seed), Store::new(), History::default());
    let shards = Vec::from_iter((0..NAMESPACES).map(|n| n.to_string()));
    history.align(Membership::Shards(&shards));
    let positions = history.after_list(store.revision);
    let mut driver = Driver::open(&mut history, &shards, &positions, Duration::from_millis(5));
    let (mut in_flight, mut acknowledged) = (Vec::new(), Vec::new());
    let (mut has, mut highest) = ([store.revision; NAMESPACES], store.revision);
    for step in 0..300 {
        let (now, namespace) = (Duration::from_millis(step), rng.usize(..NAMESPACES));
        match rng.u8(..10) {
            0 => store.write(namespace),
            1 => {
                store.write(namespace);
                in_flight.push((namespace, store.revision));
            }
            2..5 if !in_flight.is_empty() => {
                let index = rng.usize(..in_flight.len());
                let (namespace, revision) = in_flight[index];
                if !driver.merge.expect(&shards[namespace], revision, BOUND) {
                    acknowledged.push(in_flight.swap_remove(index));
                }
            }
            _ => _ = driver.feed(namespace, &store, &mut rng, now).unwrap(),
        }
        while let Some(output) = driver.merge.poll(&mut history, now).unwrap() {
            if let Output::Event(event) = output {
                has[event.namespace] = event.revision;
                highest = highest.max(event.revision);
            }
        }
        let is_missed = |&&(n, write): &&(usize, Revision)| has[n] < write && write < highest;
        if let Some((_, write)) = acknowledged.iter().find(is_missed) {
            return Err(format!(
                "version {highest} came before the write at {write}"
            ));
        }
    }
    Ok(acknowledged.len())
}

#[test]
fn no_version_overtakes_an_acknowledged_write() {
    let runs =
        (0..500).map(|seed| run(seed).unwrap_or_else(|fault| panic!("seed {seed}: {fault}")));
    assert!(runs.sum::<usize>() > 5_000);
}

#[test]
fn taking_out_either_wait_is_caught() {
    for safeguard in [
        Safeguard::EventsWaitForOwnWrites,
        Safeguard::OvertakenWriteWaits,
    ] {
        let is_caught = safeguard.without(|| (0..500).any(|seed| run(seed).is_err()));
        assert!(is_caught, "nothing went wrong without {safeguard:?}");
    }
}
