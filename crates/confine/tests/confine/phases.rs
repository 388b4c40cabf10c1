//! Which file each object goes to, and the marks that keep it from being pruned.

use corral_confine::adapt::data_leaving;
use corral_manifest::Object;

use crate::install::*;

const MOVED: &str = include_str!("../../../cli/tests/fixtures/confine/moved-objects.yaml");
const OPTIONAL: &str = include_str!("../../../cli/tests/fixtures/confine/optional-roles.yaml");

fn marks(object: &Object) -> [Option<&str>; 4] {
    [
        "helm.sh/resource-policy",
        "kustomize.toolkit.fluxcd.io/prune",
        "argocd.argoproj.io/sync-options",
        "argocd.argoproj.io/compare-options",
    ]
    .map(|key| object.annotation(key))
}

#[test]
fn crds_and_namespaces_are_shared_and_all_that_moves_is_marked_for_every_tool() {
    let confined = run(MOVED, |_| {});
    assert_eq!(
        names(&confined.phases[Shared]),
        [
            "Namespace ops",
            "CustomResourceDefinition databases.example.com"
        ]
    );
    assert_eq!(
        names(&confined.phases[Admin]),
        [
            "Database ops/main",
            "PersistentVolumeClaim other/data",
            "ValidatingWebhookConfiguration op.ops"
        ]
    );
    let expected = [
        "keep",
        "disabled",
        "Prune=false,Delete=false",
        "IgnoreExtraneous",
    ]
    .map(Some);
    for object in confined
        .asked()
        .chain(&run(OPTIONAL, |_| {}).phases[Optional])
    {
        assert_eq!(marks(object), expected, "{object}");
    }
    assert!(
        confined.phases[Tenant]
            .iter()
            .all(|object| marks(object) == [None; 4])
    );
    assert_reports(
        &confined,
        "-f shared.yaml\nkubectl wait --for=condition=Established crd/databases.example.com\n",
    );
}

#[test]
fn generated_rights_are_unmarked_so_that_pruning_revokes_them() {
    let confined = run(&operator(&[NODES]), |_| {});
    assert_eq!(confined.phases[Admin].len(), 2);
    assert!(
        confined.phases[Admin]
            .iter()
            .all(|object| marks(object) == [None; 4])
    );
}

#[test]
fn the_charts_own_argo_cd_options_stay_unless_they_contradict_ours() {
    let annotations = "ops, annotations: {argocd.argoproj.io/sync-options: 'Delete=confirm, ServerSideApply=true,Prune=confirm', argocd.argoproj.io/compare-options: ServerSideDiff=true}";
    let confined = run(&document("v1", "Namespace", annotations, ""), |_| {});
    assert_eq!(
        marks(&confined.phases[Shared][0])[2..],
        [
            Some("ServerSideApply=true,Prune=false,Delete=false"),
            Some("ServerSideDiff=true,IgnoreExtraneous")
        ]
    );
}

#[test]
fn a_role_is_optional_unless_it_extends_one_that_the_install_is_bound_to() {
    assert_eq!(
        names(&run(OPTIONAL, |_| {}).phases[Optional]),
        ["ClusterRole widgets-edit", "ClusterRole widgets-viewer"]
    );
    let bound = OPTIONAL.to_owned() + &binding("RoleBinding", "app", "ClusterRole/admin");
    let existing = run(OPTIONAL, |options| {
        options.cluster_role = Some("edit".into())
    });
    for confined in [run(&bound, |_| {}), existing] {
        assert_eq!(
            names(&confined.phases[Optional]),
            ["ClusterRole widgets-viewer"]
        );
        assert!(names(&confined.phases[Admin]).contains(&"ClusterRole widgets-edit".into()));
    }
}

#[test]
fn an_optional_role_loses_the_rights_that_would_let_others_escape() {
    let command = "-f optional.yaml";
    assert_reports(&run(OPTIONAL, |_| {}), command);
    let harmless = "{apiGroups: [example.com], resources: [widgets], verbs: [get, create]}";
    let dangerous = run(&OPTIONAL.replace(harmless, EVERYTHING), |_| {});
    let roles = corral_manifest::yaml::write(&dangerous.phases[Optional]);
    assert!(
        dangerous.request().contains(command) && !roles.contains('*'),
        "{roles}"
    );
}

#[test]
fn claims_and_custom_resources_count_as_data_that_leaves_a_release() {
    let (input, confined) = (read(MOVED), run(MOVED, |_| {}));
    let kinds: Vec<_> = data_leaving(&input, &confined.phases[Tenant], "ops")
        .into_iter()
        .map(Object::kind)
        .collect();
    assert_eq!(
        kinds,
        [
            "CustomResourceDefinition",
            "Database",
            "PersistentVolumeClaim",
            "Namespace"
        ]
    );
}

#[test]
fn an_uninstall_hook_is_in_no_file_that_is_applied_when_installing() {
    let job = |metadata| workload("batch/v1", "Job", metadata, "app");
    let input = job("wipe, annotations: {helm.sh/hook: pre-delete}")
        + &job("migrate, annotations: {helm.sh/hook: pre-install}")
        + &job("helm, namespace: other, annotations: {helm.sh/hook: post-delete}")
        + &job("argo, namespace: other, annotations: {argocd.argoproj.io/hook: PostDelete}");
    let mut confined = run(&input, |_| {});
    assert!(confined.phases[Admin].is_empty());
    confined.set_hooks_aside();
    assert_eq!(names(&confined.phases[Tenant]), ["Job ops/migrate"]);
    assert_eq!(
        names(&confined.phases[Hooks]),
        ["Job other/helm", "Job other/argo", "Job ops/wipe"]
    );
    assert_reports(&confined, "they are in hooks.yaml");
}

#[test]
fn two_releases_of_a_chart_agree_on_the_objects_that_they_share() {
    let shared = |release: &str| {
        let labels = format!(", labels: {{app.kubernetes.io/instance: {release}, tier: web}}");
        let name = "widgets.example.com";
        let input = crd("widgets", "Widget", "Namespaced")
            .replace(name, &format!("{name}{labels}"))
            + &role("ClusterRole", &format!("spare{labels}"), &[PODS]);
        let phases = run(&input, |_| {}).phases;
        Vec::from_iter(phases.select(|phase| phase < Admin).map(|one| {
            assert_eq!(one.label("tier"), Some("web"));
            one.value().clone()
        }))
    };
    assert_eq!(shared("one").len(), 2);
    assert_eq!(shared("one"), shared("two"));
}

#[test]
fn a_role_keeps_the_releases_label_if_another_aggregates_by_it() {
    let label = "app.kubernetes.io/instance";
    let rule =
        format!("aggregationRule: {{clusterRoleSelectors: [matchLabels: {{{label}: one}}]}}");
    let input = document(&format!("{RBAC}/v1"), "ClusterRole", "whole", &rule)
        + &role(
            "ClusterRole",
            &format!("part, labels: {{{label}: one}}"),
            &[PODS],
        );
    let confined = run(&input, |_| {});
    let part = confined.asked().find(|one| one.name() == "part").unwrap();
    assert_eq!(part.label(label), Some("one"));
}

#[test]
fn an_install_with_no_optional_role_is_not_later_taken_for_an_unmarked_one() {
    let first = run(&operator(&[PODS]), |_| {});
    let mut live = first.phases[Tenant].clone();
    live.retain(|one| one.is_binding() && one.namespace() == Some("ops"));
    let mut second = run(OPTIONAL, |_| {});
    second.follow_live(&live);
    assert!(!live.is_empty() && !second.phases[Optional].is_empty());
}
