use corral_scope::Standing::{self, Leaving, Matched, Named};

use super::*;

fn patterns(text: &str) -> Vec<NamespacePattern> {
    text.split_terminator(',')
        .map(|p| p.parse().unwrap())
        .collect()
}

fn knowledge(namespaces: &str, selector: Option<&str>, on_forbidden: OnForbidden) -> Knowledge {
    let policy = Policy {
        namespaces: patterns(namespaces),
        namespace_selector: selector.map(|text| text.parse().unwrap()),
        on_forbidden,
        ..Policy::default()
    };
    Knowledge::new(policy, BTreeSet::new())
}

fn namespace(name: &str) -> Metadata {
    Metadata {
        name: name.into(),
        labels: [("team".into(), "x".into())].into(),
        ..Metadata::default()
    }
}

fn listed(directory: Directory, names: &[&str]) -> News {
    News::Listed(directory, names.iter().copied().map(namespace).collect())
}

fn forbidden(name: &str) -> News {
    News::Followed(name.into(), Err(Status::new(403, "no")))
}

#[track_caller]
fn expect(knowledge: &mut Knowledge, news: News, expected: &[(&str, Standing)]) {
    knowledge.hear(news);
    knowledge.settle();
    let snapshot = knowledge.snapshot().unwrap().unwrap();
    let found: Vec<_> = snapshot
        .candidates()
        .iter()
        .map(|(n, s)| (n.as_str(), *s))
        .collect();
    assert_eq!(found, expected);
}

#[test]
fn a_name_that_becomes_a_glob_waits_for_the_list() {
    let mut known = knowledge("", None, OnForbidden::Skip);
    expect(&mut known, News::File(patterns("a")), &[("a", Named)]);
    assert!(!known.asks());
    known.hear(News::File(patterns("a*")));
    assert!(known.snapshot().unwrap().is_none());
    known.hear(News::Unanswered(Status::new(500, "down")));
    assert!(matches!(known.snapshot(), Err(Error::Unanswered(_))));
    known.hear(News::Refused);
    assert!(matches!(known.snapshot(), Err(Error::NoCandidates(_))));
    expect(
        &mut known,
        listed(Directory::Namespaces, &["a", "b"]),
        &[("a", Matched)],
    );
}

#[test]
fn an_outage_or_a_lost_right_keeps_what_was_found() {
    let mut known = knowledge("*", Some("team=x"), OnForbidden::Skip);
    let scope = [("a", Matched)];
    expect(&mut known, listed(Directory::Namespaces, &["a"]), &scope);
    assert!(known.warnings().is_empty());
    for news in [News::Unanswered(Status::new(503, "down")), News::Refused] {
        expect(&mut known, news, &scope);
        assert_eq!(known.warnings().len(), 1);
    }
}

#[test]
fn only_the_namespace_list_proves_that_a_name_does_not_exist() {
    let mut known = knowledge("a", None, OnForbidden::Fail);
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
    let mut known = knowledge("a", Some("team=x"), OnForbidden::Fail);
    known.hear(listed(Directory::Projects, &["a"]));
    let seen = News::Followed("a".into(), Ok(Change::Exists(namespace("a"))));
    for news in [seen, forbidden("a"), listed(Directory::Projects, &[])] {
        expect(&mut known, news, &[("a", Named)]);
    }
}

#[test]
fn labels_that_were_never_read_stop_the_start_only_under_fail() {
    for (on_forbidden, stops) in [(OnForbidden::Skip, false), (OnForbidden::Fail, true)] {
        let mut known = knowledge("a", Some("team=x"), on_forbidden);
        known.hear(News::Refused);
        assert!(known.first_snapshot().unwrap().is_none());
        known.hear(forbidden("a"));
        assert_eq!(known.first_snapshot().is_err(), stops);
    }
}

#[test]
fn many_unreadable_namespaces_share_one_warning() {
    let mut known = knowledge("a,b,c", Some("team=x"), OnForbidden::Skip);
    for news in [News::Refused, forbidden("a"), forbidden("b")] {
        known.hear(news);
    }
    let warnings = Vec::from_iter(known.warnings());
    assert!(
        matches!(&warnings[..], [only] if only.contains(": a, b;")),
        "{warnings:?}"
    );
}

#[test]
fn a_deletion_is_forgotten_when_the_name_leaves_the_scope() {
    let mut known = knowledge("", None, OnForbidden::Fail);
    known.hear(News::Refused);
    known.hear(News::File(patterns("a")));
    let deleted = News::Followed("a".into(), Ok(Change::Deleted("a".into())));
    expect(&mut known, deleted, &[("a", Leaving)]);
    expect(&mut known, forbidden("a"), &[("a", Leaving)]);
    expect(&mut known, News::File(Vec::new()), &[]);
    expect(&mut known, News::File(patterns("a")), &[("a", Named)]);
}
