//! A comparison follows meaning: it sees every gain, and no change of form.

use corral_audit::{Diff, render};
use corral_manifest::{Access, yaml};
use corral_rbac::{PolicyRule, Right, Rights};
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::install::{access, aggregating, bind, grant, labelled, role, rule};

fn verdict(old: &[Value], new: &[Value]) -> (bool, String) {
    let diff = Diff::new(&access(old), &access(new));
    let markdown = render::diff_markdown(&diff);
    (
        diff.grows(),
        markdown.lines().next().unwrap().replace("## Rights ", ""),
    )
}

fn grows(old: &[Value], new: &[Value]) -> bool {
    verdict(old, new).0
}

fn rules() -> impl Strategy<Value = Vec<String>> {
    let list =
        |words: &'static [&'static str]| vec(select(words), 1..3).prop_map(|words| words.join(","));
    let parts = (
        list(&["get", "list", "*"]),
        list(&["-", "apps", "*"]),
        list(&["pods", "pods/log", "*/log", "*"]),
        select(&["", " a", " a,b"][..]),
    );
    vec(
        parts.prop_map(|(verbs, groups, resources, names)| {
            format!("{verbs} {groups} {resources}{names}")
        }),
        0..4,
    )
}

fn granting(rules: &[String]) -> Vec<Value> {
    grant(
        "a",
        "",
        &rules.iter().map(String::as_str).collect::<Vec<_>>(),
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn rules_split_reordered_and_aggregated_are_no_change(rules in rules()) {
        let base = labelled(role("ClusterRole", "base", &[]), "x");
        let mut parts = vec![aggregating("whole", "x"), bind("whole", "a", ""), base];
        for text in rules.iter().rev() {
            let (verbs, rest) = text.split_once(' ').unwrap();
            for verb in verbs.split(',') {
                parts.push(labelled(role("ClusterRole", &parts.len().to_string(), &[&format!("{verb} {rest}")]), "x"));
            }
        }
        prop_assert_eq!(verdict(&granting(&rules), &parts), (false, "are unchanged".into()));
    }

    #[test]
    fn rights_grow_exactly_when_some_request_is_newly_allowed(old in rules(), new in rules()) {
        let rights = |rules: &[String]| -> Rights {
            rules.iter().flat_map(|text| PolicyRule::from_value(&rule(text)).unwrap().rights()).collect()
        };
        let (before, after) = (rights(&old), rights(&new));
        let requests = rights(&["get,list,other -,apps,other pods,pods/log,other/log,other a,b,other".into()]);
        let newly_allowed = |request: &Right| after.allows(request) && !before.allows(request);
        prop_assert_eq!(grows(&granting(&old), &granting(&new)), requests.iter().any(newly_allowed));
    }
}

#[test]
fn wider_reach_another_subject_or_an_unknown_role_is_growth() {
    let local = grant("a", "ops", &["get - pods"]);
    for wider in [
        grant("a", "", &["get - pods"]),
        grant("a", "other", &["get - pods"]),
        grant("b", "ops", &["get - pods"]),
        grant("group:system:serviceaccounts:ops", "ops", &["get - pods"]),
        vec![bind("unknown", "a", "ops")],
    ] {
        assert!(grows(&local, &wider), "{wider:?}");
    }
    assert_eq!(
        verdict(&grant("a", "", &["get - pods"]), &local),
        (false, "shrink".into())
    );
    assert!(!grows(
        &grant("group:system:serviceaccounts:ops", "ops", &["get - pods"]),
        &local
    ));
    assert!(!grows(&local, &grant("a", "ops", &["get - pods,nodes"])));
}

#[test]
fn a_role_that_nothing_here_binds_is_growth_where_somebody_may_hold_it() {
    let with = |role: Value| [grant("a", "ops", &["get - pods"]), vec![role]].concat();
    let base = grant("a", "ops", &["get - pods"]);
    let [small, large] =
        ["get - pods", "get - pods,secrets"].map(|rule| role("ClusterRole", "r", &[rule]));
    assert!(!grows(&base, &with(large.clone())));
    assert!(grows(&with(small.clone()), &with(large.clone())));
    assert!(grows(&[small], std::slice::from_ref(&large)));
    for label in [
        "rbac.authorization.k8s.io/aggregate-to-view",
        "example.com/aggregate-to-other",
    ] {
        assert!(
            grows(&base, &with(labelled(large.clone(), label))),
            "{label}"
        );
    }
}

#[test]
fn joining_or_selecting_a_role_that_is_not_here_is_growth() {
    let label = "example.com/aggregate-to-other";
    let plain = role("ClusterRole", "r", &["get - secrets"]);
    let joining = labelled(plain.clone(), label);
    for binding in [bind("r", "a", ""), bind("view", "a", "")] {
        let with = |role: &Value| [role.clone(), binding.clone()];
        assert!(grows(&with(&plain), &with(&joining)));
        assert!(!grows(&with(&joining), &with(&joining)));
        assert!(!grows(&with(&joining), &with(&plain)));
    }
    let selecting = |label| [aggregating("r", label), bind("r", "a", "ops")];
    assert!(grows(&selecting("x"), &selecting("y")));
    assert!(!grows(&selecting("x"), &selecting("x")));
}

#[test]
fn overwriting_the_role_of_a_built_in_controller_is_growth() {
    let base = grant("a", "ops", &["get - pods"]);
    let role = role(
        "ClusterRole",
        "system:controller:ttl-controller",
        &["get - secrets"],
    );
    assert!(grows(&base, &[base.clone(), vec![role]].concat()));
}

#[test]
fn rules_stated_in_an_aggregated_role_with_no_parts_count() {
    let empty = aggregating("r", "x");
    let mut stating = empty.clone();
    stating["rules"] = [rule("get - secrets")].into();
    let with = |role| [role, bind("r", "a", "")];
    assert!(grows(&with(empty), &with(stating)));
}

#[test]
fn a_grant_through_openshifts_older_api_is_refused_rather_than_overlooked() {
    let mut binding = bind("cluster-admin", "a", "");
    binding["apiVersion"] = "authorization.openshift.io/v1".into();
    let objects = yaml::read("in.yaml", binding.to_string().as_bytes()).unwrap();
    let error = Access::read(&objects, "ops").unwrap_err();
    assert!(error.to_string().contains("older API"), "{error}");
}

#[test]
fn a_workload_that_moves_to_a_stronger_account_is_growth() {
    let running = |name: &str, account: &str| {
        let pod = json!({"spec": {"serviceAccountName": account, "containers": [{"name": "c"}]}});
        let workload = json!({"apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"name": name}, "spec": {"template": pod}});
        let [weak, same] = ["weak", "same"].map(|name| grant(name, "ops", &["get - pods"]));
        [
            weak,
            same,
            grant("strong", "", &["get - pods,secrets"]),
            vec![workload],
        ]
        .concat()
    };
    let (weak, strong) = (running("web", "weak"), running("web", "strong"));
    let diff = Diff::new(&access(&weak), &access(&strong));
    assert!(diff.grows());
    let text = render::diff_markdown(&diff);
    for expected in [
        "Deployment ops/web, now run as serviceaccount:ops/strong, cluster-wide",
        "+ get on pods, secrets",
    ] {
        assert!(text.contains(expected), "{text}");
    }
    assert!(grows(&weak, &running("renamed", "strong")));
    let beside = |name, account| [running("operator", "strong"), running(name, account)].concat();
    assert!(grows(&beside("web", "weak"), &beside("renamed", "strong")));
    assert!(!grows(&beside("web", "weak"), &beside("renamed", "weak")));
    assert!(!grows(
        &beside("web", "strong"),
        &beside("renamed", "strong")
    ));
    assert_eq!(verdict(&strong, &weak), (false, "shrink".into()));
    for alike in [running("web", "same"), running("renamed", "weak")] {
        assert_eq!(verdict(&weak, &alike), (false, "are unchanged".into()));
    }
}
