//! A guarded operator in a real pod.

use corral_testkit::{Node, unique};
use serde_json::json;

use super::{ADMISSION, Install, is_guards_refusal};

#[test]
fn an_operator_that_makes_its_ca_as_it_runs_serves_its_webhooks_for_the_scope_alone() {
    let node = Node::shared();
    let install = Install::on(node, &unique("certifier")).setting_its_ca();
    let (admin, chart, outside) = (
        node.lab.admin(),
        &install.chart,
        node.lab.namespace("outside"),
    );
    install.apply();
    let create = |namespace: &str, name| {
        let path = format!("/apis/{chart}.test/v1/namespaces/{namespace}/gadgets?dryRun=All");
        admin.post(&path, &install.object("Gadget", name))
    };
    let pod = node.pod_matching(&install.home, "app=operator");
    pod.until("both webhooks to answer", |_| {
        let reply = create(&install.team, "good");
        (reply.status == 201 && reply.json()["metadata"]["annotations"]["seen"] == "yes")
            .then_some(())
    });
    for namespace in [&install.home, &install.team] {
        let reply = create(namespace, "bad");
        assert!(reply.text().contains("the name is bad"), "{reply:?}");
    }
    assert_eq!(
        create(&outside, "bad").ok()["metadata"].get("annotations"),
        None
    );
    assert_eq!(pod.status_of("operator")["restartCount"], 0);

    // Going around the sidecar, the operator cannot have what it asked for.
    for kind in ["validating", "mutating"] {
        let path = format!("{ADMISSION}/{kind}webhookconfigurations/{chart}");
        let mut wide = admin.get(&path).ok();
        wide["webhooks"][0]["namespaceSelector"] = json!({});
        let account = install.account();
        let reply = account
            .request("PUT", &path)
            .body("application/json", wide.to_string())
            .send();
        assert!(is_guards_refusal(&reply), "{reply:?}");
    }
}
