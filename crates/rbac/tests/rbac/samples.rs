//! Random rules over a vocabulary small enough for them to overlap, and every request within it.

use corral_rbac::{PolicyRule, Right, Rights};
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::RngSeed;

const VERBS: &[&str] = &["get", "list", "patch", "*"];
const GROUPS: &[&str] = &["", "apps", "*"];
const RESOURCES: &[&str] = &[
    "pods",
    "pods/status",
    "pods/*",
    "nodes",
    "deployments",
    "deployments/status",
    "*/status",
    "*",
];
const NAMES: &[&str] = &["a", "b", "*", ""];
const URLS: &[&str] = &["/x", "/x*", "/x**", "/x/y", "/x/*", "*"];

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn some(words: &'static [&'static str], least: usize) -> impl Strategy<Value = Vec<String>> {
    subsequence(words, least..=2).prop_map(|words| words.into_iter().map(String::from).collect())
}

pub(crate) fn rule() -> impl Strategy<Value = PolicyRule> {
    let names = prop_oneof![2 => Just(Vec::new()), 1 => some(NAMES, 1)];
    let on_objects = (some(VERBS, 1), some(GROUPS, 1), some(RESOURCES, 1), names).prop_map(
        |(verbs, api_groups, resources, resource_names)| PolicyRule {
            verbs,
            api_groups,
            resources,
            resource_names,
            ..PolicyRule::default()
        },
    );
    let on_paths =
        (some(VERBS, 1), some(URLS, 1)).prop_map(|(verbs, non_resource_urls)| PolicyRule {
            verbs,
            non_resource_urls,
            ..PolicyRule::default()
        });
    prop_oneof![4 => on_objects, 1 => on_paths]
}

pub(crate) fn rights() -> impl Strategy<Value = Rights> {
    prop::collection::vec(rule(), 0..5).prop_map(|rules| Rights::from_rules(&rules))
}

/// Requests for everything that the vocabulary names, and for something it doesn't in each field.
pub(crate) fn requests() -> Vec<Right> {
    let mut requests = Vec::new();
    for verb in ["get", "patch", "other"] {
        requests.extend(["/x", "/xy", "/x/y", "/x/z", "/other"].map(|path| Right::url(verb, path)));
        for group in ["", "apps", "other"] {
            for resource in [
                "pods",
                "pods/status",
                "pods/log",
                "nodes",
                "deployments",
                "other",
                "other/status",
            ] {
                let all = Right::new(verb, group, resource);
                requests.extend([all.clone().named("a"), all.clone().named("other"), all]);
            }
        }
    }
    requests
}

/// Rights from text such as `get,list deployments.apps/scale name; get /metrics`.
pub(crate) fn parse(text: &str) -> Rights {
    let mut rights = Rights::default();
    for entry in text.split(';') {
        let words: Vec<_> = entry.split_whitespace().collect();
        let (path, sub) = words[1].split_at(words[1].find('/').unwrap_or(words[1].len()));
        let (base, group) = path.split_once('.').unwrap_or((path, ""));
        for verb in words[0].split(',') {
            let right = if path.is_empty() {
                Right::url(verb, sub)
            } else {
                Right::new(verb, group, &format!("{base}{sub}"))
            };
            rights.insert(words.get(2).map_or(right.clone(), |name| right.named(name)));
        }
    }
    rights
}
