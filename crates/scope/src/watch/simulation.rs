//! A seeded simulation of the real merge and history, under every fault that we know of.
//!
//! Clients check each event against the store: it must be exactly the next one of its namespace.
//! When the faults stop, each client must have every event of its scope. `SIMULATION_CUTS` sets the
//! length of the run.

mod client;
mod replicas;
mod store;
mod stream;
mod world;

use self::replicas::Replicas;
use self::world::{Faults, World};
use super::safeguard::{REMOVED, Safeguard};

#[test]
fn no_event_is_lost_repeated_or_reordered() {
    let wanted = std::env::var("SIMULATION_CUTS")
        .map_or(30_000, |text| text.parse().expect("a number of cuts"));
    let (mut seed, mut cuts, mut resumed, mut events) = (0, 0, 0, 0);
    while cuts < wanted {
        seed += 1;
        let tally = World::run(seed, Faults::All, Replicas::One)
            .unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
        cuts += tally.cuts;
        resumed += tally.events_after_resume;
        events += tally.events;
    }
    println!(
        "{seed} runs, {cuts} cuts, {events} events checked, {resumed} of them on resumed watches"
    );
    // Answering 410 to everything would be safe too.
    assert!(
        resumed * 4 > events,
        "only {resumed} of {events} events came after a resume"
    );
}

#[test]
fn a_cut_alone_never_causes_a_relist() {
    for seed in 0..300 {
        let tally = World::run(seed, Faults::CutsOnly, Replicas::One)
            .unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
        assert!(tally.cuts > 0);
        assert_eq!(tally.expiries, 0, "seed {seed}");
    }
}

#[test]
fn taking_out_any_one_safeguard_is_caught() {
    use Safeguard::*;
    for safeguard in [
        FenceAfterRestart,
        FenceAfterScopeChange,
        FenceAfterEviction,
        FenceRefusesItsOwnRevision,
        EntriesOnlyWiden,
        EntriesSpanTheirOwnRevision,
        EntriesKeepInheritedDoubt,
        CursorMovesOnRelease,
        DoubtfulEventExpires,
        BookmarkAtLowestCursor,
        BookmarkCoversWhatWasSent,
        BookmarkCoversInheritedDoubt,
    ] {
        REMOVED.set(Some(safeguard));
        let caught = (0..50_000)
            .find_map(|seed| Some((seed, World::run(seed, Faults::All, Replicas::One).err()?)));
        REMOVED.set(None);
        let (seed, fault) =
            caught.unwrap_or_else(|| panic!("nothing went wrong without {safeguard:?}"));
        println!("without {safeguard:?}, seed {seed}: {fault}");
    }
}
