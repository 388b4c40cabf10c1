use corral_scope::Standing::{self, Leaving, Matched, Named};

use corral_api::Status;

use super::*;

fn patterns(text: &str) -> Vec<NamespacePattern> {
    text.split_terminator(',')
        .map(|p| p.parse().unwrap())
        .collect()
}

fn store(namespaces: &str, selector: Option<&str>, on_forbidden: OnForbidden) -> Store {
    let policy = Policy {
        namespaces: patterns(namespaces),
        namespace_selector: selector.map(|text| text.parse().unwrap()),
        on_forbidden,
        ..Policy::default()
    };
    Store::new(policy, BTreeSet::new(), BTreeSet::new())
}

fn namespace(name: &str) -> ObjectMeta {
    ObjectMeta {
        name: name.into(),
        labels: [("team".into(), "x".into())].into(),
        ..ObjectMeta::default()
    }
}

fn listed(directory: Directory, names: &[&str]) -> Event {
    Event::Listed(directory, names.iter().copied().map(namespace).collect())
}

fn forbidden(name: &str) -> Event {
    Event::Followed(name.into(), Err(Status::new(403, "no").into()))
}

#[track_caller]
fn expect(store: &mut Store, events: Event, expected: &[(&str, Standing)]) {
    store.handle(events);
    store.settle();
    let snapshot = store.snapshot().unwrap().unwrap();
    let found: Vec<_> = snapshot
        .candidates()
        .iter()
        .map(|(n, s)| (n.as_str(), *s))
        .collect();
    assert_eq!(found, expected);
}

#[test]
fn a_name_that_becomes_a_glob_waits_for_the_list() {
    let mut known = store("", None, OnForbidden::Skip);
    expect(&mut known, Event::File(patterns("a")), &[("a", Named)]);
    assert!(!known.asks());
    known.handle(Event::File(patterns("a*")));
    assert!(known.snapshot().unwrap().is_none());
    known.handle(Event::ListFailed(Status::new(500, "down").into()));
    assert!(matches!(known.snapshot(), Err(Error::ListFailed(_))));
    known.handle(Event::Refused);
    assert!(matches!(known.snapshot(), Err(Error::NoCandidates(_))));
    expect(
        &mut known,
        listed(Directory::Namespaces, &["a", "b"]),
        &[("a", Matched)],
    );
}

#[test]
fn an_outage_or_a_lost_right_keeps_what_was_found() {
    let mut known = store("*", Some("team=x"), OnForbidden::Skip);
    let scope = [("a", Matched)];
    expect(&mut known, listed(Directory::Namespaces, &["a"]), &scope);
    assert!(known.warnings().is_empty());
    for events in [
        Event::ListFailed(Status::new(503, "down").into()),
        Event::Refused,
    ] {
        expect(&mut known, events, &scope);
        assert_eq!(known.warnings().len(), 1);
    }
}

#[test]
fn only_the_namespace_list_proves_that_a_name_does_not_exist() {
    let mut known = store("a", None, OnForbidden::Fail);
    expect(
        &mut known,
        listed(Directory::Projects, &[]),
        &[("a", Named)],
    );
    expect(&mut known, forbidden("a"), &[("a", Named)]);
    expect(
        &mut known,
        listed(Directory::Namespaces, &[]),
        &[("a", Leaving)],
    );
    assert!(known.to_follow().is_empty());
}

#[test]
fn labels_that_can_no_longer_be_read_keep_a_named_namespace_in() {
    let mut known = store("a", Some("team=x"), OnForbidden::Fail);
    known.handle(listed(Directory::Projects, &["a"]));
    let seen = Event::Followed("a".into(), Ok(Change::Exists(namespace("a"))));
    for events in [seen, forbidden("a"), listed(Directory::Projects, &[])] {
        expect(&mut known, events, &[("a", Named)]);
    }
}

#[test]
fn labels_that_were_never_read_stop_the_start_only_under_fail() {
    for (on_forbidden, stops) in [(OnForbidden::Skip, false), (OnForbidden::Fail, true)] {
        let mut known = store("a", Some("team=x"), on_forbidden);
        known.handle(Event::Refused);
        assert!(known.first_snapshot().unwrap().is_none());
        known.handle(forbidden("a"));
        assert_eq!(known.first_snapshot().is_err(), stops);
    }
}

#[test]
fn many_unreadable_namespaces_share_one_warning() {
    let mut known = store("a,b,c", Some("team=x"), OnForbidden::Skip);
    for events in [Event::Refused, forbidden("a"), forbidden("b")] {
        known.handle(events);
    }
    let warnings = Vec::from_iter(known.warnings());
    assert!(
        matches!(&warnings[..], [only] if only.contains(": a, b;")),
        "{warnings:?}"
    );
}

#[test]
fn a_deletion_is_forgotten_when_the_name_leaves_the_scope() {
    let mut known = store("", None, OnForbidden::Fail);
    known.handle(Event::Refused);
    known.handle(Event::File(patterns("a")));
    let deleted = Event::Followed("a".into(), Ok(Change::Deleted("a".into())));
    expect(&mut known, deleted, &[("a", Leaving)]);
    expect(&mut known, forbidden("a"), &[("a", Leaving)]);
    expect(&mut known, Event::File(Vec::new()), &[]);
    expect(&mut known, Event::File(patterns("a")), &[("a", Named)]);
}

#[test]
fn a_project_that_a_403_hides_stays_until_it_proves_readable() {
    let mut known = store("*", Some("team=x"), OnForbidden::Fail);
    let both = [("a", Matched), ("b", Matched)];
    let only_a = || listed(Directory::Projects, &["a"]);
    expect(&mut known, listed(Directory::Projects, &["a", "b"]), &both);
    for events in [only_a(), forbidden("b"), only_a(), only_a(), only_a()] {
        expect(&mut known, events, &both);
    }
    let readable = Event::Followed("b".into(), Ok(Change::Exists(namespace("b"))));
    expect(&mut known, readable, &both);
    expect(&mut known, only_a(), &both);
    expect(&mut known, only_a(), &both[..1]);
}

#[test]
fn what_was_served_stays_in_the_scope_while_namespaces_cannot_be_listed() {
    let policy = store("home,team-*", None, OnForbidden::Fail).policy;
    let served = ["team-a", "other"].map(String::from).into();
    let mut known = Store::new(policy, BTreeSet::new(), served);
    let both = [("home", Named), ("team-a", Matched)];
    expect(&mut known, Event::Refused, &both);
    expect(
        &mut known,
        listed(Directory::Namespaces, &["home"]),
        &both[..1],
    );
}
