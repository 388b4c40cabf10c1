//! A ClusterServiceVersion, folded back after confining.

use corral_confine::{Confined, Error, Installer, Options, confine_bundle, report::Verdict};
use corral_manifest::{
    Object,
    csv::{self, Mode},
    yaml,
};
use serde_json::json;

use crate::install::*;

fn csv(mode: &str, rules: &[&str]) -> String {
    let targets = "{name: W, valueFrom: {fieldRef: {fieldPath: \"metadata.annotations['olm.targetNamespaces']\"}}}";
    let pod =
        format!("{{serviceAccountName: app, containers: [{{name: main, env: [{targets}]}}]}}");
    let spec = format!(
        "spec:
  installModes: [{{type: {mode}, supported: true}}]
  install:
    spec:
      clusterPermissions: [{{serviceAccountName: app, rules: [{}]}}]
      deployments: [{{name: app, spec: {{template: {{spec: {pod}}}}}}}]",
        rules.join(", ")
    );
    document(
        "operators.coreos.com/v1alpha1",
        "ClusterServiceVersion",
        "app.v1",
        &spec,
    )
}

fn bundle(text: &str, change: impl FnOnce(&mut Options)) -> Result<Confined, Error> {
    let mut options = options();
    change(&mut options);
    confine_bundle(read(text), &options, Installer::assumed(&options.scope()))
}

fn install(confined: &Confined) -> &serde_json::Value {
    &confined.phases[Tenant][0].value()["spec"]["install"]["spec"]
}

#[test]
fn namespaced_rules_become_permissions_and_all_namespaces_goes() {
    let confined = bundle(&csv("AllNamespaces", &[PODS, NODES]), |_| ()).unwrap();
    let resources = |list: &str| install(&confined)[list][0]["rules"][0]["resources"].clone();
    assert_eq!(resources("permissions"), json!(["pods"]));
    assert_eq!(resources("clusterPermissions"), json!(["nodes"]));
    let new = &confined.phases[Tenant][0];
    assert!(!csv::supports(new, "AllNamespaces") && csv::supports(new, "MultiNamespace"));
    assert_eq!(new.text_at("/spec/minKubeVersion"), "1.29.0");
    let pod = &install(&confined)["deployments"][0]["spec"]["template"]["spec"];
    assert_eq!(
        pod["containers"][0]["env"]
            .as_array()
            .unwrap()
            .last()
            .unwrap(),
        &json!({"name": "W", "value": ""})
    );
    assert_eq!(
        names(&confined.phases[Admin]),
        ["OperatorGroup ops/corral-ops"]
    );
    let targets = &confined.phases[Admin][0].value()["spec"]["targetNamespaces"];
    assert_eq!(*targets, json!(["ops", "team"]));

    let once = yaml::write(&confined.phases[Tenant]);
    assert_eq!(
        yaml::write(&bundle(&once, |_| ()).unwrap().phases[Tenant]),
        once
    );
}

#[test]
fn aggregated_roles_ship_beside_the_csv_which_still_names_its_account() {
    let confined = bundle(&csv("AllNamespaces", &[PODS]), |options| {
        options.aggregate = true
    })
    .unwrap();
    let kinds =
        |objects: &[Object]| Vec::from_iter(objects.iter().map(|object| object.kind().to_owned()));
    assert_eq!(
        kinds(&confined.phases[Tenant]),
        ["ClusterServiceVersion", "ClusterRole", "ClusterRole"]
    );
    assert_eq!(
        kinds(&confined.phases[Admin]),
        ["RoleBinding", "RoleBinding", "OperatorGroup"]
    );
    let entry = json!([{"rules": [], "serviceAccountName": "app"}]);
    assert_eq!(install(&confined)["permissions"], entry);
    let again = bundle(&yaml::write(&confined.phases[Tenant]), |_| ()).unwrap_err();
    assert!(again.to_string().contains("rewritten already"), "{again}");
}

#[test]
fn a_binding_that_ships_in_the_bundle_is_confined_too() {
    let text =
        csv("AllNamespaces", &[PODS]) + &binding("ClusterRoleBinding", "more", "ClusterRole/view");
    let objects = csv::unfold(&both(&bundle(&text, |_| ()).unwrap()), "ops", Mode::Widest).unwrap();
    let reads =
        |place| granted(&objects, place).covers(&corral_rbac::Right::new("get", "", "services"));
    assert!(reads(Some("ops")) && !reads(None));
}

#[test]
fn a_binding_in_the_bundle_grants_at_home_whatever_namespace_it_states() {
    let secrets = "{apiGroups: [''], resources: [secrets], verbs: [get]}";
    let [plain, stated] = ["more", "more, namespace: kube-system"].map(|metadata| {
        let text = csv("AllNamespaces", &[PODS])
            + &role("ClusterRole", "more", &[secrets])
            + &binding("RoleBinding", metadata, "ClusterRole/more");
        let confined = bundle(&text, |_| ()).unwrap();
        (yaml::write(&confined.phases[Admin]), confined.request())
    });
    assert!(plain.1.contains("secrets"), "{}", plain.1);
    assert_eq!(stated, plain);
}

#[test]
fn the_verdict_covers_the_csvs_webhooks() {
    let text = csv("AllNamespaces", &[PODS])
        + "  webhookdefinitions: [{generateName: w, rules: [{apiGroups: [''], resources: [nodes]}]}]\n";
    assert_eq!(
        bundle(&text, |_| ()).unwrap().report.verdict(),
        Verdict::CanEscape
    );
    let strict = bundle(&text, |options| options.strict = true).unwrap();
    let scope = strict.phases[Tenant][0].text_at("/spec/webhookdefinitions/0/rules/0/scope");
    assert_eq!(
        (strict.report.verdict(), scope),
        (Verdict::Confined, "Namespaced")
    );
}

#[test]
fn the_rights_that_olm_adds_for_a_server_are_reported_and_audited() {
    let app = "serviceaccount:ops/app".parse().unwrap();
    for (served, verdict) in [
        (
            "webhookdefinitions: [{generateName: w, deploymentName: app}]",
            Verdict::ReadsClusterObjects,
        ),
        (
            "apiservicedefinitions: {owned: [{name: things, group: example.com, deploymentName: app}]}",
            Verdict::ServesCluster,
        ),
    ] {
        let text = format!("{}  {served}\n", csv("AllNamespaces", &[PODS]));
        let confined = bundle(&text, |_| ()).unwrap();
        assert_eq!(confined.report.verdict(), verdict);
        assert_reports(&confined, "create on tokenreviews");
        assert_reports(&confined, "named extension-apiserver-authentication");
        assert!(install(&confined)["clusterPermissions"].is_null());

        let access = corral_manifest::Access::read(&confined.phases[Tenant], "ops").unwrap();
        let review = corral_rbac::Right::new("create", "authentication.k8s.io", "tokenreviews");
        assert!(access.of(&app).cluster.covers(&review));
    }
}

#[test]
fn what_olm_would_not_install_is_refused() {
    for (text, expected) in [
        (
            csv("OwnNamespace", &[PODS]),
            "needs the install mode MultiNamespace",
        ),
        (
            csv("AllNamespaces", &[PODS]).repeat(2),
            "holds one ClusterServiceVersion",
        ),
        (csv("AllNamespaces", &["7"]), "in.yaml:9"),
    ] {
        let error = bundle(&text, |_| ()).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_bundle_makes_no_class_the_default_and_adds_only_its_own_kinds_to_others_roles() {
    let into_view = format!("more, labels: {{{RBAC}/aggregate-to-view: 'true'}}");
    let text = csv("AllNamespaces", &[PODS])
        + &role("ClusterRole", &into_view, &[EVERYTHING])
        + &document(
            "scheduling.k8s.io/v1",
            "PriorityClass",
            "high",
            "globalDefault: true",
        );
    let confined = bundle(&text, |_| ()).unwrap();
    let named = |name| {
        confined.phases[Tenant]
            .iter()
            .find(|one| one.name() == name)
            .unwrap()
    };
    assert_eq!(named("more").value()["rules"], serde_json::json!([]));
    assert_eq!(named("high").value()["globalDefault"], false);
}
