//! The request's clean-up commands, pasted into a real shell.

use corral_manifest::yaml;
use corral_testkit::{Lab, unique};
use serde_json::{Value, json};

use super::tenant::Tenant;

const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";

fn binding(name: &str, subjects: &Value) -> Value {
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": name},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "system:basic-user"},
        "subjects": subjects,
    })
}

fn exists(name: &str) -> bool {
    let all = Lab::shared().admin().get(BINDINGS).ok();
    all["items"]
        .as_array()
        .unwrap()
        .iter()
        .any(|item| item["metadata"]["name"] == name)
}

#[test]
fn only_bindings_whose_live_subjects_are_the_installs_are_deleted() {
    let (lab, mut tenant) = (Lab::shared(), Tenant::new());
    let account = |namespace: &str| json!({"kind": "ServiceAccount", "name": tenant.home, "namespace": namespace});
    let (own, neighbour) = (account(&tenant.home), account("neighbour"));
    let as_user =
        json!({"kind": "User", "name": format!("system:serviceaccount:{0}:{0}", tenant.home)});
    let stranger = json!({"kind": "User", "name": "stranger"});
    let id = unique("old");
    // The name, the subjects in the chart, the subjects in the cluster, and whether it must go.
    let cases = [
        (format!("{id}-plain"), json!([own]), json!([own]), true),
        (format!("{id}-user"), json!([own]), json!([as_user]), true),
        (
            format!("{id}`x` '$(y)\" \\ z,é\u{1b}\n"),
            json!([own]),
            json!([own]),
            true,
        ),
        (
            format!("{id}-neighbour"),
            json!([own]),
            json!([neighbour]),
            false,
        ),
        (
            format!("{id}-both"),
            json!([own]),
            json!([own, neighbour]),
            false,
        ),
        (
            format!("{id}-claimed"),
            json!([stranger]),
            json!([stranger]),
            false,
        ),
        (format!("{id}-empty"), json!([own]), json!([]), false),
    ];
    for (name, stated, live, _) in &cases {
        tenant.chart += &yaml::write([&binding(name, stated).into()]);
        lab.admin().post(BINDINGS, &binding(name, live)).ok();
    }
    tenant.chart += &format!("---\n{}\n", binding("system:kube-scheduler", &json!([own])));
    tenant.confine(&[]).success();
    let printed = tenant.convert();
    for (name, _, _, goes) in &cases {
        assert_eq!(exists(name), !goes, "{name}");
        assert_eq!(
            printed.contains(&format!("KEPT: ClusterRoleBinding {name:?}")),
            !goes,
            "{printed}"
        );
    }
    assert!(exists("system:kube-scheduler"));
    // Nothing is left to delete, which is no failure.
    tenant.convert();
}
