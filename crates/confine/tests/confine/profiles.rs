//! What a profile does to a run, and what beats it.

use corral_confine::{Confined, Options, report::Verdict};
use corral_profile::Profile;

use crate::install::*;

const PROFILE: &str = "
version: 1
name: app
recognize: {images: [app]}
rights:
  - rules: [{apiGroups: [''], resources: [persistentvolumes], verbs: [patch]}]
    purpose: It sets reclaim policies.
    optional: Volumes keep their class's policy.
  - rules: [{apiGroups: [''], resources: [nodes], verbs: [list]}]
    purpose: It finds each pod's zone.
clusterResources: [storageclasses=empty]
bindsRoles: [worker]
settings:
  - why: It watches only its own namespace by default.
    edits: [{setEnv: {containers: [app], name: WATCH, value: '${scope}'}}]
";

fn profiled(change: impl FnOnce(&mut Options)) -> Confined {
    let input = operator(&[
        PODS,
        NODES,
        "{apiGroups: [''], resources: [persistentvolumes], verbs: [get, patch]}",
        "{apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}",
    ]) + &role("ClusterRole", "worker", &[PODS]);
    run(&input, |options| {
        options.profile = Some(vec![
            Profile::parse("app.yaml", PROFILE.as_bytes()).unwrap(),
        ]);
        change(options);
    })
}

fn summary(confined: &Confined) -> Vec<String> {
    let lines = render::summary(&confined.report).into_iter();
    lines.map(|(_, line)| line).collect()
}

#[test]
fn a_profile_drops_what_is_optional_edits_settings_and_explains_the_rest() {
    let confined = profiled(|_| {});
    assert_eq!(
        cluster_wide(&confined),
        ["get, list, watch on nodes", "get on persistentvolumes"]
    );
    assert_eq!(confined.report.verdict(), Verdict::ReadsClusterObjects);
    assert!(sidecar(&confined, "app").contains("storageclasses=empty"));
    assert!(names(&confined.phases[Shared]).contains(&"ClusterRole worker".into()));
    assert!(summary(&confined).contains(&"Profile: app (read)".into()));
    for text in [
        "Volumes keep their class",
        "Its profile says why: It finds each pod",
        "ops,team",
    ] {
        assert_reports(&confined, text);
    }
}

#[test]
fn a_flag_beats_a_profile() {
    let kept = profiled(|options| {
        options.keep_cluster = ["persistentvolumes", "storageclasses"]
            .map(|one| one.parse().unwrap())
            .into();
    });
    let none = profiled(|options| options.profile = Some(Vec::new()));
    assert_eq!(cluster_wide(&kept), cluster_wide(&none));
    assert_eq!(kept.report.verdict(), Verdict::CanEscape);
    assert!(!sidecar(&kept, "app").contains("=empty") && !none.request().contains("## Profile"));
}

#[test]
fn a_profile_that_does_not_fit_says_so_at_the_top_of_the_summary() {
    let confined = profiled(|options| options.namespaces = vec!["team-*".parse().unwrap()]);
    let summary = summary(&confined);
    assert_eq!(summary[0], "The operator may not work as it is.");
    assert!(
        summary[1].contains("it needs a scope of names"),
        "{summary:?}"
    );
}

#[test]
fn pods_that_the_operator_makes_get_the_sidecar_through_its_own_setting() {
    let profile = "
version: 1
name: app
extraContainers:
- {group: example.com, kind: Agent, clients: [agent], containers: /spec/extra, initContainers: /spec/first,
   volumes: /spec/volumes, serviceAccount: /spec/account, why: It lists pods cluster-wide.}
";
    let input = role("ClusterRole", "app", &[PODS])
        + &binding("ClusterRoleBinding", "app", "ClusterRole/app")
        + &crd("agents", "Agent", "Namespaced")
        + &document(
            "example.com/v1",
            "Agent",
            "one",
            "spec: {account: app, volumes: [{name: own}]}",
        );
    let profile = Profile::parse("app.yaml", profile.as_bytes()).unwrap();
    let confined = run(&input, |options| {
        options.profile = Some(vec![profile.clone()])
    });
    let agent = confined.asked().find(|one| one.kind() == "Agent").unwrap();
    let fields = [
        "first/0/name",
        "extra/0/name",
        "extra/0/env/0/value",
        "volumes/0/name",
    ];
    let fields = fields.map(|path| agent.text_at(&format!("/spec/{path}")));
    assert_eq!(fields, ["kube-corral", "agent", "127.0.0.1", "own"]);
    assert!(!confined.request().contains("No workload in the input"));

    // An operator replaces its pods when their resource changes, and they may lose their data.
    let wider = run(&input, |options| {
        options.profile = Some(vec![profile]);
        options.namespaces.push("more".parse().unwrap());
    });
    assert!(wider.asked().any(|one| one.value() == agent.value()));
    assert!(names(&wider.phases[Tenant]).contains(&"ConfigMap ops/corral-scope-app".into()));
}
