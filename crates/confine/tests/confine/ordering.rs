//! What lets an install come up: its sync waves, and webhooks that do not block their own server.

use corral_confine::{Confined, Options};

use crate::install::*;

const WAVES: &str = include_str!("../../../cli/tests/fixtures/confine/sync-waves.yaml");
const WEBHOOK: &str =
    include_str!("../../../cli/tests/fixtures/confine/webhook-on-deployments.yaml");

/// The wave of each generated object, by kind.
fn waves(confined: &Confined) -> Vec<String> {
    let generated = confined
        .phases
        .installed()
        .filter(|object| object.label("kube-corral/install").is_some());
    let mut waves: Vec<_> = generated
        .map(|object| {
            format!(
                "{} {}",
                object.kind(),
                object
                    .annotation("argocd.argoproj.io/sync-wave")
                    .unwrap_or("none")
            )
        })
        .collect();
    waves.sort();
    waves.dedup();
    waves
}

#[test]
fn generated_objects_take_the_lowest_wave_of_what_they_replace_or_serve() {
    for (input, scope, rights) in [
        (WAVES.to_owned(), "-1", "-2"),
        (
            WAVES.replace("'-2'", "'3'").replace("'-1'", "'5'"),
            "5",
            "3",
        ),
        (WAVES.replace("'-2'", "'0'"), "-1", "-1"),
        (WAVES.replace("'-1'", "'0'"), "none", "-2"),
        (
            WAVES.replace("argocd.argoproj.io/sync-wave", "helm.sh/hook-weight"),
            "-1",
            "-2",
        ),
    ] {
        let confined = run(&input, |_| {});
        let expected = [
            format!("ConfigMap {scope}"),
            format!("Role {rights}"),
            format!("RoleBinding {rights}"),
        ];
        assert_eq!(waves(&confined), expected);
        let again = run(
            &corral_manifest::yaml::write(confined.phases.installed()),
            |_| {},
        );
        assert_eq!(waves(&again), expected);
    }
}

#[test]
fn the_admins_generated_objects_take_that_wave_too() {
    let input = WAVES.replace("- configmaps", "- configmaps\n  - nodes");
    let changes: [fn(&mut Options); 2] = [|_| {}, |options| options.aggregate = true];
    for change in changes {
        let mut found = waves(&run(&input, change));
        assert!(found.contains(&"ClusterRoleBinding -2".into()));
        found.retain(|wave| !wave.ends_with(" -2"));
        assert_eq!(found, ["ConfigMap -1"]);
    }
}

#[test]
fn only_a_webhook_that_would_block_its_own_install_gets_a_condition() {
    let condition = |input: &str| {
        let confined = whole(read(input), |_| {});
        let again = whole(both(&confined), |_| {});
        let [first, second] = [&confined, &again].map(|one| one.phases[Admin].last().unwrap());
        assert_eq!(first.value(), second.value());
        let conditions = &first.value()["webhooks"][0]["matchConditions"];
        let mut conditions = corral_manifest::items(conditions);
        let own = conditions.find(|one| one["name"] == "kube-corral/own-objects");
        own.map_or("", |one| one["expression"].as_str().unwrap())
            .to_owned()
    };
    let with = |field: &str| WEBHOOK.replace("  failurePolicy: Fail", &format!("  {field}"));
    let on = |resource| {
        WEBHOOK
            .replace("[apps]", "['*']")
            .replace("[deployments]", resource)
    };
    for (input, resource) in [
        (WEBHOOK.to_owned(), "deployments"),
        (with("timeoutSeconds: 5"), "deployments"),
        (
            with("namespaceSelector: {matchLabels: {checked: 'yes'}}"),
            "deployments",
        ),
        (on("[pods]"), "pods"),
        (on("[replicasets]"), "replicasets"),
        (on("['*/*']"), "rolebindings"),
    ] {
        assert!(
            condition(&input).contains(&format!("== \"{resource}\"")),
            "{input}"
        );
    }
    for input in [
        with("failurePolicy: Ignore"),
        with(
            "namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [ops]}]}",
        ),
        on("[pods]").replace(
            "  failurePolicy: Fail",
            "  objectSelector: {matchExpressions: [{key: a, operator: DoesNotExist}]}",
        ),
        on("[ingresses]"),
        WEBHOOK.replace("[CREATE]", "[DELETE]"),
        WEBHOOK.replace(
            "service: {name: op, namespace: ops}",
            "service: {name: op, namespace: policy}",
        ),
    ] {
        assert_eq!(condition(&input), "", "{input}");
    }
}
