use proptest::{
    collection::{btree_map, btree_set, vec},
    option,
    prelude::*,
    sample::select,
    test_runner::RngSeed,
};

use super::*;

const NAMES: &[&str] = &["a", "a-b", "b", "b-a", "ab", "c"];
const PATTERNS: &[&str] = &["a", "a-b", "b", "ab", "c", "a*", "*a", "?", "*"];

fn policies() -> impl Strategy<Value = Policy> {
    let patterns = |most| vec(select(PATTERNS).prop_map(|p| p.parse().unwrap()), 0..most);
    let selector = option::of(select(&["t=x", "t!=x"][..]).prop_map(|s| s.parse().unwrap()));
    (patterns(4), patterns(2), selector).prop_map(|(namespaces, skip, selector)| Policy {
        namespaces,
        skip_namespaces: skip,
        namespace_selector: selector,
        ..Policy::default()
    })
}

fn censuses() -> impl Strategy<Value = NamespaceCache> {
    let name = || select(NAMES).prop_map(String::from);
    let labels = btree_map(Just("t".to_owned()), "[xy]", 0..2);
    (btree_map(name(), labels, 0..8), btree_set(name(), 0..3)).prop_map(|(labels, leaving)| {
        NamespaceCache {
            labels,
            leaving,
            ..NamespaceCache::default()
        }
    })
}

fn members(snapshot: &Snapshot) -> Vec<bool> {
    NAMES.iter().map(|name| snapshot.contains(name)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1024, ..ProptestConfig::default() })]

    #[test]
    fn the_scope_is_patterns_less_skips_within_the_selector(policy in policies(), namespace_cache in censuses()) {
        let snapshot = Snapshot::new(policy.clone(), &namespace_cache);
        for &name in NAMES {
            let any = |patterns: &[NamespacePattern]| patterns.iter().any(|p| p.matches(name));
            let labels = namespace_cache.labels.get(name);
            let selected = policy.namespace_selector.as_ref().is_none_or(|s| labels.is_some_and(|l| s.matches(l)));
            let inside = any(&policy.namespaces) && !any(&policy.skip_namespaces) && selected;
            prop_assert_eq!(snapshot.contains(name), inside);

            let named = policy.namespaces.iter().any(|p| p.name() == Some(name));
            let standing = match (named, namespace_cache.leaving.contains(name)) {
                (true, true) => Some(Standing::Leaving),
                (true, false) => Some(Standing::Named),
                (false, true) => labels.map(|_| Standing::Terminating),
(false, false) => labels.map(|_| Standing::Matched),
            };
            prop_assert_eq!(snapshot.candidates().get(name).copied(), standing.filter(|_| inside));
        }
    }

    #[test]
    fn order_and_repetition_change_nothing(policy in policies(), namespace_cache in censuses()) {
        let mut other = policy.clone();
        other.namespaces.reverse();
        other.namespaces.extend(policy.namespaces.clone());
        prop_assert_eq!(Snapshot::new(policy, &namespace_cache), Snapshot::new(other, &namespace_cache));
    }

    #[test]
    fn a_change_of_members_changes_the_digest(a in (policies(), censuses()), b in (policies(), censuses())) {
        let (a, b) = (Snapshot::new(a.0, &a.1), Snapshot::new(b.0, &b.1));
        prop_assert!(members(&a) == members(&b) || a.filter_digest() != b.filter_digest());
    }

    #[test]
    fn the_cluster_changes_the_digest_only_by_changing_members(policy in policies(), a in censuses(), b in censuses()) {
        let (a, b) = (Snapshot::new(policy.clone(), &a), Snapshot::new(policy, &b));
        prop_assert_eq!(members(&a) == members(&b), a.filter_digest() == b.filter_digest());
    }
}

/// Continue tokens carry the digest across restarts and upgrades.
#[test]
fn the_digest_is_the_same_in_every_build() {
    let snapshot = Snapshot::of_names(Policy::default(), ["b", "a"]);
    assert_eq!(snapshot.filter_digest(), 0x587e_7982_6f60_7004);
}
