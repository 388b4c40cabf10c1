//! A namespace of a confined install's scope is deleted.

use corral_testkit::{Lab, Proxy, eventually, eventually_eq};
use serde_json::json;

use super::tenant::Tenant;
use crate::tenant::{ALL_MAPS, BINARY};

/// A proxy with an empty state folder, as in a new pod of the operator.
fn sidecar(tenant: &Tenant) -> Proxy {
    let operator = Lab::shared().service_account(&tenant.home, &tenant.home);
    let scope = format!("--namespaces={},{}", tenant.home, tenant.team);
    Proxy::start(BINARY, &operator.client, &[&scope])
}

fn namespace_path(tenant: &Tenant) -> String {
    format!("/api/v1/namespaces/{}", tenant.team)
}

fn await_gone(tenant: &Tenant) {
    let read = || Lab::shared().admin().get(&namespace_path(tenant)).status;
    eventually_eq("the namespace to go", read, 404);
}

#[test]
fn the_operator_removes_its_finalizer_and_works_on_also_after_a_restart() {
    let (admin, tenant) = (Lab::shared().admin(), Tenant::new());
    tenant.confine(&[]).success();
    tenant.install();
    tenant.assert_confined("widgets");
    // No pod serves it here.
    admin
        .kubectl(&["delete", "validatingwebhookconfigurations", &tenant.home])
        .success();
    let widgets = format!(
        "/apis/{}/v1/namespaces/{}/widgets",
        tenant.group, tenant.team
    );
    let widget = json!({
        "apiVersion": format!("{}/v1", tenant.group),
        "kind": "Widget",
        "metadata": {"name": "held", "finalizers": ["example.com/operator"]},
    });
    admin.post(&widgets, &widget).ok();
    let running = sidecar(&tenant);

    admin.delete(&namespace_path(&tenant)).ok();
    eventually("a whole pass of the namespace controller", || {
        let namespace = admin.get(&namespace_path(&tenant)).text();
        namespace.contains("example.com/operator").then_some(())
    });
    let held = format!("{widgets}/held");
    let mut widget = running.client.get(&held).ok();
    widget["metadata"]["finalizers"] = json!([]);
    let update = running.client.request("PUT", &held);
    update
        .body("application/json", widget.to_string())
        .send()
        .ok();
    await_gone(&tenant);

    for proxy in [running, sidecar(&tenant)] {
        assert_eq!(proxy.client.get(ALL_MAPS).status, 200);
    }
}

#[test]
fn with_no_cluster_objects_a_running_sidecar_works_on_and_a_new_one_fails_safe() {
    let tenant = Tenant::new();
    tenant
        .confine(&["--no-cluster-objects", "--accept-losses"])
        .success();
    let apply = "kubectl apply -f tenant.yaml";
    tenant.user.client.paste(apply, &tenant.out).success();
    tenant.assert_confined("secrets");
    let running = sidecar(&tenant);
    running.client.get(ALL_MAPS).ok();

    Lab::shared().admin().delete(&namespace_path(&tenant)).ok();
    await_gone(&tenant);
    assert_eq!(running.client.get(ALL_MAPS).status, 200);
    let refused = sidecar(&tenant).client.get(ALL_MAPS);
    assert_eq!(refused.status, 403);
    assert!(refused.text().contains(&tenant.team));
}
