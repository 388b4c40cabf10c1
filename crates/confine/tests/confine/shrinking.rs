//! `--rules`, `--aggregate` and `--cluster-wide`.

use corral_confine::{Options, Rules, extension};
use corral_rbac::{Right, Rights};
use proptest::{prelude::*, sample::subsequence, test_runner::RngSeed};

use crate::install::*;

const SECRETS: &str = "{apiGroups: [''], resources: [secrets], verbs: [get]}";
const LEASES: &str = "{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [update]}";

fn rules(text: &str) -> Option<Rules> {
    Some(Rules::read("rules.yaml", text.as_bytes()).unwrap())
}

fn list(all: &[&str]) -> String {
    format!("[{}]", all.join(", "))
}

fn wide(text: &str) -> impl FnOnce(&mut Options) {
    move |options| {
        options.namespaces.clear();
        (options.cluster_wide, options.rules) = (true, rules(text));
    }
}

/// A Role and its binding, as `learn` writes them.
fn learned(namespace: &str, all: &[&str]) -> String {
    let metadata = format!("learned, namespace: {namespace}");
    role("Role", &metadata, all) + &binding("RoleBinding", &metadata, "Role/learned")
}

#[test]
fn every_form_of_the_file_replaces_a_wildcard_alike() {
    let expected = cluster_wide(&run(&operator(&[PODS]), wide(&list(&[EVERYTHING]))));
    for text in [
        format!("- {PODS}\n"),
        format!("\u{feff}---\r\nrules:\r\n- {PODS}\r\n"),
        role("ClusterRole", "any", &[PODS]),
        role("Role", "any", &[PODS]),
        operator(&[PODS]),
    ] {
        let confined = run(&operator(&[EVERYTHING]), wide(&text));
        assert_eq!(cluster_wide(&confined), expected, "{text}");
        assert_eq!(sidecar(&confined, "app"), "");
        assert_reports(&confined, "not in the `--rules` file");
    }
}

#[test]
fn a_faulty_file_is_refused_with_its_line() {
    for (text, expected) in [
        ("", "rules.yaml:1: it holds no rule"),
        ("[]", "rules.yaml:1: it holds no rule"),
        (
            &format!("- {PODS}\n- {{resources: [pods], verbs: [get]}}"),
            "rules.yaml:2: a rule needs",
        ),
        ("- {resourceName: [a]}", "did you mean \"resourceNames\""),
        ("- pods", "rules.yaml:1: malformed"),
        (
            &role("Role", "r", &["{verb: [get]}"]),
            "rules.yaml:5: Role r: a rule has no key",
        ),
    ] {
        let error = Rules::read("rules.yaml", text.as_bytes()).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn a_role_stays_in_its_namespace_and_what_all_share_gets_the_sidecar() {
    let text =
        learned("ops", &[PODS, LEASES]) + &learned("team", &[PODS]) + &learned("far", &[SECRETS]);
    let confined = run(&operator(&[EVERYTHING]), |options| {
        options.rules = rules(&text)
    });
    let leads = |namespace| {
        may(
            &confined,
            namespace,
            "update",
            "coordination.k8s.io",
            "leases",
        )
    };
    assert!(leads("ops") && !leads("team"));
    assert!(may(&confined, "team", "list", "", "pods"));
    assert!(!may(&confined, "far", "get", "", "secrets"));
    assert_eq!(cluster_wide(&confined), [""; 0]);
    assert_ne!(sidecar(&confined, "app"), "");
    assert_reports(&confined, "their `--rules` were left out.\n  - `far`");
}

#[test]
fn a_shared_binding_is_cut_for_the_chosen_account_alone() {
    let shared = binding("ClusterRoleBinding", "all", "ClusterRole/cluster-admin").replace(
        "subjects: [",
        "subjects: [{kind: ServiceAccount, name: helper, namespace: ops}, ",
    );
    let confined = run(&shared, wide(&learned("ops", &[PODS])));
    assert_eq!(cluster_wide(&confined), [""; 0]);
    assert!(may(&confined, "ops", "list", "", "pods"));
    let kept = confined.phases[Admin]
        .iter()
        .find(|object| object.name() == "all");
    assert_eq!(kept.unwrap().text_at("/subjects/0/name"), "helper");

    let mut options = options();
    options.rules = rules(&learned("ops", &[PODS]).replace("name: app", "name: stranger"));
    let error = try_run(&shared, &options).unwrap_err().to_string();
    assert!(error.contains("--rules-for"), "{error}");
    options.rules_for = Some("app".into());
    assert!(!may(
        &try_run(&shared, &options).unwrap(),
        "ops",
        "get",
        "",
        "secrets"
    ));
}

#[test]
fn the_roles_of_several_strangers_are_never_joined() {
    let user = |name: &str| learned(name, &[PODS]).replace("name: app", &format!("name: {name}"));
    let mut options = options();
    options.rules = rules(&(user("a") + &user("b")));
    let error = try_run(&operator(&[EVERYTHING]), &options).unwrap_err();
    assert!(error.to_string().contains("several users"), "{error}");
}

#[test]
fn an_extension_reaches_its_own_install_only() {
    let confined = run(&operator(&[PODS]), |options| options.aggregate = true);
    let secrets = Rights::from_iter([Right::new("get", "", "secrets")]);
    for (role, reaches) in [
        ("corral:ops:app:aggregate", true),
        ("corral:ops:app:base", true),
        ("corral:op:sapp:aggregate", false),
    ] {
        let part = extension(role, "more", &secrets).unwrap();
        let objects = [both(&confined), vec![part]].concat();
        assert_eq!(
            granted(&objects, Some("team")).covers_all(&secrets),
            reaches
        );
        assert!(granted(&objects, None).is_empty());
    }
    assert!(extension("admin", "more", &secrets).is_err());
    // Extensions in clusters depend on this label.
    let part = extension("corral:ops:app:aggregate", "more", &secrets).unwrap();
    assert_eq!(
        part.label("kube-corral/aggregate-to"),
        Some("ops.app-f200da7a74b650c1")
    );
}

fn some_rules() -> impl Strategy<Value = Vec<&'static str>> {
    let core = "{apiGroups: [''], resources: ['*'], verbs: [get]}";
    let named = "{apiGroups: [''], resources: [secrets], resourceNames: [a], verbs: ['*']}";
    subsequence(
        vec![PODS, NODES, SECRETS, LEASES, EVERYTHING, core, named],
        1..4,
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_account_holds_no_more_than_both_the_input_and_the_file_give(
        [global, local, listed, listed_locally] in [some_rules(), some_rules(), some_rules(), some_rules()],
        (everywhere, aggregate) in any::<(bool, bool)>(),
    ) {
        let input = operator(&global) + &learned("ops", &local);
        let file = operator(&listed) + &learned("team", &listed_locally) + &learned("ops", &listed_locally);
        let confined = run(&input, |options| {
            options.rules = rules(&file);
            options.aggregate = aggregate;
            if everywhere {
                wide(&file)(options);
            }
        });
        for place in [None, Some("ops"), Some("team"), Some("far")] {
            let allowed = granted(&read(&input), place).intersect(&granted(&read(&file), place));
            let held = granted(&both(&confined), place);
            // The mark of a guarded account allows no request.
            prop_assert!(allowed.covers_all(&held.filter(|right| right.name() != Some(corral_guard::GUARDED_MARK))), "{place:?}: {held:?}");
            // A Role may name Nodes, but grants nothing on them.
            let due = allowed.filter(|right| place.is_none() || right.resource() != Some("nodes"));
            prop_assert!(!everywhere || held.covers_all(&due), "{place:?}: {held:?}");
        }
    }
}
