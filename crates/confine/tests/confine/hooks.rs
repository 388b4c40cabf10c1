//! Hooks, read as Helm reads them.

use corral_manifest::{Access, Subject};
use corral_rbac::Right;

use crate::install::*;

const SECRETS: &str = "{apiGroups: [''], resources: [secrets], verbs: [list]}";

fn hook(events: &str) -> String {
    format!("app, annotations: {{helm.sh/hook: '{events}'}}")
}

/// `helm template` prints hooks last.
fn operator_and_a_hook_of_its_name() -> String {
    operator(&[SECRETS]) + &role("ClusterRole", &hook("pre-install"), &[PODS])
}

#[test]
fn a_hook_does_not_hide_the_role_whose_name_it_shares() {
    let access = Access::read(&read(&operator_and_a_hook_of_its_name()), "ops").unwrap();
    let app: Subject = "serviceaccount:ops/app".parse().unwrap();
    let held = access.of(&app).cluster;
    for resource in ["secrets", "pods"] {
        assert!(held.covers(&Right::new("list", "", resource)), "{resource}");
    }
}

#[test]
fn roles_of_one_name_that_differ_between_phases_are_refused() {
    let error = try_run(&operator_and_a_hook_of_its_name(), &options()).unwrap_err();
    assert!(error.to_string().contains("rename one of them"), "{error}");
}

#[test]
fn hooks_of_one_name_for_different_events_both_stay() {
    let input: String = ["pre-install", "pre-delete"]
        .map(hook)
        .map(|name| role("Role", &name, &[PODS]) + &binding("RoleBinding", &name, "Role/app"))
        .concat();
    let tenant = run(&input, |_| {}).phases[Tenant].clone();
    let events: Vec<_> = tenant
        .iter()
        .filter_map(|object| object.annotation("helm.sh/hook"))
        .collect();
    assert_eq!(events, ["pre-install", "pre-delete"].repeat(2));
}

#[test]
fn the_case_of_an_event_does_not_matter() {
    let is_late = |events| {
        let job = workload("batch/v1", "Job", &hook(events), "app");
        run(&job, |_| {})
            .request()
            .contains("sets them aside.\n  - `Job ops/app`")
    };
    assert!(is_late("Pre-Delete") && !is_late("pre-delete, Post-Install"));
}

/// Without the default, an upgrade after a failed hook finds the Role in its way.
#[test]
fn a_hook_that_states_no_delete_policy_keeps_the_default_beside_one_that_does() {
    for (hook, event, stated, expected) in [
        (
            "helm.sh/hook",
            "pre-install",
            "hook-succeeded",
            "before-hook-creation,hook-succeeded",
        ),
        (
            "argocd.argoproj.io/hook",
            "PreSync",
            "HookSucceeded",
            "BeforeHookCreation,HookSucceeded",
        ),
    ] {
        let key = format!("{hook}-delete-policy");
        let policy = format!(", {key}: {stated}");
        for (policies, expected) in [
            (["", ""], None),
            ([&*policy; 2], Some(stated)),
            ([&*policy, ""], Some(expected)),
        ] {
            let mut input = role("ClusterRole", "app", &[PODS]);
            for (name, policy) in ["one", "two"].into_iter().zip(policies) {
                let metadata = format!("{name}, annotations: {{{hook}: {event}{policy}}}");
                input += &binding("ClusterRoleBinding", &metadata, "ClusterRole/app");
            }
            let tenant = run(&input, |_| {}).phases[Tenant].clone();
            let found = Vec::from_iter(tenant.iter().map(|object| object.annotation(&key)));
            assert_eq!(found, [expected; 4], "{policies:?}");
        }
    }
}
