//! A seeded simulation of the real view state under changes of scope and rights, restarts with and
//! without a state folder, forgotten views, and views that turn into pass-through and back.
//!
//! Each client checks that an event is exactly the next one of a namespace that it listed. No list
//! may lack a namespace that was served. When the faults stop, each cache must equal the view.
//! `SIMULATION_RUNS` sets the number of runs.

mod process;
mod world;

use self::world::World;
use crate::watch::Safeguard;

#[test]
fn every_cache_converges_and_no_list_drops_a_served_namespace() {
    let runs = std::env::var("SIMULATION_RUNS")
        .map_or(600, |text| text.parse().expect("a number of runs"));
    let mut resumes = [0; 3];
    for seed in 0..runs {
        let found = World::run(seed).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
        resumes = [0, 1, 2].map(|kind| resumes[kind] + found[kind]);
    }
    // Answering 410 to everything would be safe too.
    assert!(resumes.iter().all(|count| *count > runs), "{resumes:?}");
}

#[test]
fn taking_out_any_one_safeguard_is_caught() {
    use Safeguard::*;
    for safeguard in [
        FenceAfterRestart,
        FenceAfterScopeChange,
        UnvouchedVersionsExpire,
        PassThroughIsFenced,
        ViewAfterPassThroughIsFenced,
        ServedStaysRequired,
        StaleReadIsNotCommitted,
    ] {
        safeguard.assert_needed(20_000, World::run);
    }
}
