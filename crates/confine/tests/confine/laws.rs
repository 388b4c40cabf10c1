//! What holds for any rules under any flags.

use corral_confine::{Installer, Options, report::Verdict};
use corral_guard::Guard;
use corral_manifest::yaml;
use corral_rbac::risk::{self, Where};
use corral_rbac::{Catalog, Reach, Right, Rights, builtin};
use proptest::{prelude::*, sample::subsequence, test_runner::RngSeed};

use crate::install::*;

fn installs() -> impl Strategy<Value = String> {
    let groups = subsequence(
        &["", "apps", "example.com", "apiextensions.k8s.io", RBAC, "*"],
        1..3,
    );
    let resources = subsequence(
        &[
            "pods",
            "pods/status",
            "secrets",
            "nodes",
            "namespaces",
            "deployments",
            "widgets",
            "roles",
            "customresourcedefinitions",
            "*",
            "*/scale",
        ],
        1..4,
    );
    let verbs = subsequence(&["get", "list", "create", "patch", "escalate", "*"], 1..3);
    let rule = (groups, resources, verbs, subsequence(&["one"], 0..=1))
        .prop_map(|(groups, resources, verbs, names)| format!("{{apiGroups: {groups:?}, resources: {resources:?}, verbs: {verbs:?}, resourceNames: {names:?}}}"));
    (rule.clone(), rule.clone(), rule.clone(), rule).prop_map(|(a, b, c, d)| {
        operator(&[&a, &b])
            + &crd("widgets", "Widget", "Namespaced")
            + &role("Role", "own", &[&c])
            + &binding("RoleBinding", "own", "Role/own")
            + &role("ClusterRole", "shared", &[&d])
            + &binding(
                "RoleBinding",
                "shared, namespace: team",
                "ClusterRole/shared",
            )
    })
}

fn flags() -> impl Strategy<Value = Options> {
    let one_of = |choices: &'static [&'static str]| subsequence(choices, 0..=1);
    let modes = one_of(&[
        "nodes=empty",
        "nodes=names:one,two",
        "crds=derive",
        "namespaces=pass",
    ]);
    (
        any::<[bool; 2]>(),
        one_of(&["secrets", "apps/*"]),
        one_of(&["nodes"]),
        modes,
    )
        .prop_map(
            |([strict, no_cluster_objects], resources, kept, modes)| Options {
                strict,
                no_cluster_objects,
                resources: resources.iter().map(|text| text.parse().unwrap()).collect(),
                keep_cluster: kept
                    .iter()
                    .filter(|_| !no_cluster_objects)
                    .map(|text| text.parse().unwrap())
                    .collect(),
                cluster_resources: modes.iter().map(|text| text.parse().unwrap()).collect(),
                ..options()
            },
        )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn nothing_is_granted_that_the_input_did_not_grant_or_that_the_tenant_cannot(input in installs(), options in flags()) {
        let confined = try_run(&input, &options).unwrap();
        for namespace in [None, Some("ops"), Some("team"), Some("other")] {
            let gained = granted(&both(&confined), namespace).subtract(&granted(&read(&input), namespace));
            prop_assert!(gained.is_empty(), "{namespace:?}: {:?}", gained.describe());
        }
        for (namespace, held) in Installer::assumed(&options.scope()).rights {
            prop_assert!(held.covers_all(&granted(&confined.phases[Tenant], Some(&namespace))));
        }
        prop_assert!(confined.phases[Tenant].iter().all(|object| object.namespace().is_some()));
        prop_assert!(!options.no_cluster_objects || confined.asked().next().is_none());
        prop_assert!(!options.strict || confined.report.verdict() != Verdict::CanEscape);
    }

    #[test]
    fn by_default_namespaced_rights_hold_in_the_scope_and_nowhere_else(input in installs()) {
        let (output, catalog) = (both(&run(&input, |_| {})), Catalog::builtin());
        for namespace in ["ops", "team"] {
            // The verb `*` may be spelled out, and `escalate` means nothing except on roles.
            let before = granted(&read(&input), Some(namespace)).filter(|right| right.verb != "escalate");
            let lost = Rights::from_iter(before.iter().flat_map(Right::each_request)).subtract(&granted(&output, Some(namespace))).subtract(&builtin::everyone());
            prop_assert!(lost.iter().all(|right| matches!(catalog.reach(right), Reach::Cluster | Reach::Nonexistent)), "{:?}", lost.describe());
        }
        let outside = granted(&output, Some("other"));
        let own_check = |right: &Right| right.verb == "escalate" && catalog.reach(right) == Reach::Unknown;
        prop_assert!(outside.iter().all(|right| catalog.reach(right) == Reach::Cluster || own_check(right)));
    }

    #[test]
    fn an_install_that_cannot_escape_has_a_guard_on_each_write_that_would_let_it(input in installs(), options in flags()) {
        let confined = try_run(&input, &options).unwrap();
        let guarded = Vec::from_iter(confined.asked().filter_map(Guard::read).flat_map(|guard| guard.limit.resources()));
        let catalog = &confined.report.catalog;
        for (namespace, place) in [(None, Where::Cluster), (Some("team"), Where::Namespace)] {
            let held = granted(&both(&confined), namespace);
            let held = held.subtract(&namespace.map(|_| granted(&both(&confined), None)).unwrap_or_default());
            let requests = catalog.expand(&held).filter(|right| namespace.is_none() || right.resource() != Some("clusterroles") || right.verb == "bind");
            let risks = risk::assess(&requests, place, catalog).into_iter().filter(|found| found.escapes);
            let is_guarded = |right: &Right| guarded.iter().any(|one| (right.group(), right.base_resource()) == (Some(&one.group), Some(&one.resource)));
            let open = Rights::from_iter(risks.flat_map(|found| found.rights)).filter(|right| !is_guarded(right));
            prop_assert!(open.is_empty() || confined.report.verdict() == Verdict::CanEscape, "{:?}", open.describe());
        }
    }

    #[test]
    fn confining_twice_changes_nothing(input in installs()) {
        let once = run(&input, |_| {});
        let (tenant, admin) = (yaml::write(&once.phases[Tenant]), yaml::write(once.asked()));
        let again = run(&tenant, |_| {});
        prop_assert_eq!(&yaml::write(&again.phases[Tenant]), &tenant);
        prop_assert!(again.asked().next().is_none());
        let whole = run(&format!("{admin}{tenant}"), |_| {});
        prop_assert_eq!((yaml::write(&whole.phases[Tenant]), yaml::write(whole.asked())), (tenant, admin));
    }
}
