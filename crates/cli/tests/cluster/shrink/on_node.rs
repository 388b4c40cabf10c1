//! The sidecar in a confined bundle's deployments.

use std::path::Path;

use corral_testkit::{Image, Node, eventually_eq};
use serde_json::json;

use super::site::{self, IMAGE};
use crate::tenant::BINARY;

#[test]
fn the_sidecar_takes_its_scope_from_olm_and_will_not_start_with_none() {
    let node = Node::shared();
    let lab = &node.lab;
    node.load(IMAGE, &Image::of(Path::new(BINARY)).unwrap());
    let (home, team) = (lab.namespace("home"), lab.namespace("team"));
    site::install(lab, &site::confined(&home, &["--namespaces", &team]), &home);
    let account = lab.service_account(&home, "sleeper");
    let pods = format!("/api/v1/namespaces/{team}/pods");
    eventually_eq("the copied Role", || account.client.get(&pods).status, 200);
    lab.create_deployment(&team, "web");

    let deployment = format!("/apis/apps/v1/namespaces/{home}/deployments/sleeper");
    let mut spec = lab.admin().get(&deployment).ok()["spec"]["template"]["spec"].take();
    spec["restartPolicy"] = "Never".into();
    let app = &mut spec["containers"][0];
    app["image"] = node.toolbox().into();
    app["args"] = json!(["get", "deployments", "--all-namespaces", "--output=name"]);
    let pod = |name: &str, targets: &str| {
        let metadata = json!({"name": name, "annotations": {"olm.targetNamespaces": targets}});
        let path = format!("/api/v1/namespaces/{home}/pods");
        lab.admin()
            .post(&path, &json!({"metadata": metadata, "spec": spec}))
            .ok();
        node.pod(&home, name)
    };
    let (global, targeted) = (
        pod("global", ""),
        pod("targeted", &format!("{home},{team}")),
    );

    assert_eq!(global.exit_code("kube-corral"), 2);
    global.until("its reason", |pod| {
        pod.log("kube-corral").contains("is empty").then_some(())
    });
    assert_eq!(targeted.exit_code("manager"), 0);
    assert_eq!(
        targeted.log("manager"),
        "deployment.apps/sleeper\ndeployment.apps/web\n"
    );
}
