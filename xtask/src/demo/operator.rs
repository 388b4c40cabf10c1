//! The two confined installs at work: a controller-runtime operator, unmodified, in real pods.

use std::path::Path;

use anyhow::Result;
use corral_testkit::{Image, Node, Program, objects_in, program};
use serde_json::json;

use super::confine::{OPERATOR_IMAGE, SIDECAR_IMAGE, TENANTS};

const OUTSIDE: &str = "default";

/// A node that has both images.
pub(super) fn start_node(binary: &Path) -> Result<Node> {
    println!("\nStarting a second cluster, which has a kubelet, in its own namespaces.");
    let operator = program(Program::Operator);
    let node = Node::start();
    node.load(SIDECAR_IMAGE, &Image::of(binary)?);
    node.load(OPERATOR_IMAGE, &Image::of(&operator)?);
    Ok(node)
}

pub(super) fn story(node: &Node) {
    println!("\n10. Both operators run in real pods. Each watches the whole cluster for Widgets,");
    println!("and gives each one a ConfigMap. Neither sees the Widget in {OUTSIDE}.");
    let admin = node.lab.admin();
    let widget = json!({
        "apiVersion": "lab.example.com/v1", "kind": "Widget",
        "metadata": {"name": "gear"}, "spec": {"size": 3},
    });
    for namespace in [OUTSIDE].into_iter().chain(TENANTS.map(|[_, apps]| apps)) {
        let widgets = format!("/apis/lab.example.com/v1/namespaces/{namespace}/widgets");
        admin.post(&widgets, &widget).ok();
    }
    let made = || {
        objects_in(
            &admin
                .get("/api/v1/configmaps?fieldSelector=metadata.name=gear")
                .ok(),
        )
    };
    let expected = TENANTS.map(|[_, apps]| format!("{apps}/gear"));
    for ([home, _], key) in TENANTS.iter().zip(&expected) {
        let pod = node.pod_matching(home, "app=widgets");
        pod.until_ready();
        pod.until("its ConfigMap", |_| made().contains(key).then_some(()));
    }
    for line in [
        "get pods -A",
        "get widgets -A",
        "get configmaps -A --field-selector=metadata.name=gear",
    ] {
        let output = admin.kubectl(&Vec::from_iter(line.split(' ')));
        print!("$ kubectl {line}\n{}", output.success());
    }
    assert_eq!(made(), expected);
}
