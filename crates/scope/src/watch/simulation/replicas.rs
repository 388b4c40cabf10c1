//! Two replicas behind one address, each with a history of its own.
//!
//! The tests show why only one may serve at a time: each way to let both serve loses events, or
//! stops delivering them. `docs/replicas.md` tells the story.

use std::collections::HashSet;

use corral_api::Revision;

use super::world::{Faults, Tally, World};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Replicas {
    One,
    /// Both serve. A client mostly stays with one.
    Both(Trust),
    /// One serves, and the other takes over at any moment. The old one's streams live on, as they
    /// do in a process that was paused.
    Standby {
        fences_at_takeover: bool,
        checks_its_lease: bool,
    },
}

/// Which versions a replica lets a client resume from. The others get 410.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Trust {
    /// All, as a lone proxy does.
    Any,
    /// Those that it gave this client itself.
    Given(Proof, Key),
    /// Those that are no event's version. This takes no state, so replicas agree.
    NoEvent,
}

/// How far a version must have come to count as given.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Proof {
    /// It was written, perhaps to a dead connection.
    Written,
    /// The client's HTTP/2 layer answered a PING sent after it.
    Acknowledged,
    /// The program has read it. No client reports this.
    Read,
}

/// What a replica can tell apart.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Key {
    Identity,
    /// Each client, across connections. Nothing in a request says this.
    Client,
}

/// What each replica believes that it gave to whom.
#[derive(Default)]
pub(super) struct Receipts(HashSet<(usize, Option<usize>, Revision)>);

impl Receipts {
    /// Notes that `revision` has come as far as `reached`, on its way from `replica` to `client`.
    pub(super) fn note(
        &mut self,
        replicas: Replicas,
        reached: Proof,
        (replica, client): (usize, usize),
        revision: Revision,
    ) {
        if let Replicas::Both(Trust::Given(proof, key)) = replicas
            && proof == reached
        {
            self.0.insert((replica, key.of(client), revision));
        }
    }

    pub(super) fn has(
        &self,
        key: Key,
        (replica, client): (usize, usize),
        revision: Revision,
    ) -> bool {
        self.0.contains(&(replica, key.of(client), revision))
    }
}

impl Key {
    fn of(self, client: usize) -> Option<usize> {
        (self == Self::Client).then_some(client)
    }
}

/// Fails unless some run loses, repeats or reorders an event.
#[track_caller]
fn assert_unsafe(replicas: Replicas) {
    let run = |seed| World::run(seed, Faults::Stalls, replicas);
    let (seed, fault) = (0..50_000)
        .find_map(|seed| Some((seed, run(seed).err()?)))
        .unwrap_or_else(|| panic!("nothing went wrong with {replicas:?}"));
    println!("{replicas:?}, seed {seed}: {fault}");
    assert!(fault.starts_with("event"), "{fault}");
}

#[track_caller]
fn safe_runs(count: u64, faults: Faults, replicas: Replicas) -> Vec<Tally> {
    let run = |seed| World::run(seed, faults, replicas).map_err(|fault| (seed, fault));
    (0..count).map(|seed| run(seed).unwrap()).collect()
}

#[test]
fn two_that_both_serve_lose_events() {
    assert_unsafe(Replicas::Both(Trust::Any));
}

/// A writes a version to a dead connection. The client gets the same version from B, in another
/// order, and comes back to A with it.
#[test]
fn refusing_versions_that_another_replica_gave_is_not_enough() {
    assert_unsafe(Replicas::Both(Trust::Given(Proof::Written, Key::Client)));
}

/// The same, with a connection that dies while acknowledged bytes wait in the client's buffer.
#[test]
fn an_acknowledgement_does_not_show_that_the_program_read_a_version() {
    let trust = Trust::Given(Proof::Acknowledged, Key::Client);
    assert_unsafe(Replicas::Both(trust));
}

/// One client reads a version from A. Its twin reads it from B, in another order, and moves to A.
#[test]
fn even_proof_of_reading_fails_when_two_clients_share_an_identity() {
    assert_unsafe(Replicas::Both(Trust::Given(Proof::Read, Key::Identity)));
}

#[test]
fn refusing_every_events_version_is_safe_but_turns_cuts_into_relists() {
    let relists = |replicas| -> u64 {
        let runs = safe_runs(300, Faults::CutsOnly, replicas);
        runs.iter().map(|tally| tally.expiries).sum()
    };
    let stateless = Replicas::Both(Trust::NoEvent);
    safe_runs(300, Faults::Stalls, stateless);
    assert_eq!(relists(Replicas::One), 0);
    assert!(relists(stateless) > 300);
}

/// Where each write is to the view, each list is at an event's version.
#[test]
fn refusing_every_events_version_never_opens_a_watch_on_a_busy_view() {
    let run = |replicas| World::run(0, Faults::Busy, replicas).err();
    assert_eq!(run(Replicas::One), None);
    let fault = run(Replicas::Both(Trust::NoEvent));
    assert_eq!(fault.as_deref(), Some("a client relists for ever"));
}

#[test]
fn active_and_standby_lose_nothing() {
    let replicas = Replicas::Standby {
        fences_at_takeover: true,
        checks_its_lease: true,
    };
    let runs = safe_runs(2_000, Faults::All, replicas);
    let total = |count: fn(&Tally) -> u64| runs.iter().map(count).sum::<u64>();
    let (takeovers, events) = (total(|run| run.takeovers), total(|run| run.events));
    println!("{takeovers} takeovers, {events} events checked");
    assert!(takeovers > 2_000 && total(|run| run.events_after_resume) * 5 > events);
}

#[test]
fn a_takeover_needs_a_fence_and_an_old_active_that_checks_its_lease() {
    for fences_at_takeover in [true, false] {
        assert_unsafe(Replicas::Standby {
            fences_at_takeover,
            checks_its_lease: !fences_at_takeover,
        });
    }
}
