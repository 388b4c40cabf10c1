//! An install confined by glob or selector, with `grant` and the sidecar acted out.

use std::path::Path;

use corral_testkit::{Lab, Pod, Process, Tool, eventually, eventually_eq, tool, unique};
use serde_json::{Value, json};

use super::tenant::Tenant;
use crate::tenant::BINARY;

/// Starts the `grant` of her `admin.yaml`.
fn start_grant(tenant: &Tenant) -> Process {
    let lab = Lab::shared();
    let path = format!(
        "/apis/apps/v1/namespaces/kube-corral-{}/deployments",
        tenant.home
    );
    let pod = Pod::of_workload(lab, &lab.admin().get(&path).ok()["items"][0]);
    let account = format!(
        "--as=system:serviceaccount:kube-corral-{}:{}",
        tenant.home,
        pod.spec["serviceAccountName"].as_str().unwrap()
    );
    eventually("grant's rights", || {
        let answer = lab
            .admin()
            .kubectl(&["auth", "can-i", "list", "namespaces", &account]);
        answer.status.success().then_some(())
    });
    pod.start(&pod.spec["containers"][0], Path::new(BINARY))
}

fn namespace(name: &str, labels: &Value) {
    let admin = Lab::shared().admin();
    let object = json!({"metadata": {"name": name, "labels": labels}});
    admin.post("/api/v1/namespaces", &object).ok();
    let secret = json!({"metadata": {"name": "marker"}});
    admin
        .post(&format!("/api/v1/namespaces/{name}/secrets"), &secret)
        .ok();
}

/// Whether the server sends a new Widget in `namespace` to her webhook, which does not exist.
fn webhook_sees(tenant: &Tenant, namespace: &str) -> bool {
    let widget = json!({"apiVersion": format!("{}/v1", tenant.group), "kind": "Widget", "metadata": {"name": "w"}});
    let path = format!(
        "/apis/{}/v1/namespaces/{namespace}/widgets?dryRun=All",
        tenant.group
    );
    let reply = Lab::shared().admin().post(&path, &widget);
    reply.text().contains("failed calling webhook")
}

#[test]
fn under_a_selector_the_operator_sees_its_own_namespace_and_those_that_gain_the_label() {
    let (lab, tenant, family) = (Lab::shared(), Tenant::new(), unique("selected"));
    let [first, later] = ["first", "later"].map(|suffix| format!("{family}-{suffix}"));
    namespace(&first, &json!({"family": family}));
    namespace(&later, &json!({}));
    let output = tenant.confine_to("*", &[&format!("--namespace-selector=family={family}")]);
    assert!(
        output.stderr.contains("Make sure that tenants can't"),
        "{output:?}"
    );
    assert!(!output.stderr.contains("change the scope themselves"));
    assert!(!output.stderr.contains("could take its token"));
    tenant.install();
    let _grant = start_grant(&tenant);

    let secrets = format!("/api/v1/namespaces/{}/secrets", tenant.home);
    lab.admin()
        .post(&secrets, &json!({"metadata": {"name": "marker"}}))
        .ok();
    let path = format!("/apis/apps/v1/namespaces/{0}/deployments/{0}", tenant.home);
    let pod = Pod::of_workload(lab, &lab.admin().get(&path).ok());
    let _sidecar = pod.start(&pod.spec["initContainers"][0], Path::new(BINARY));
    let mut app = pod.spec["containers"][0].clone();
    app["args"] = json!([
        "get",
        "secrets",
        "-A",
        "--field-selector=metadata.name=marker",
        "-o=jsonpath={..namespace}"
    ]);
    let seen = || pod.start(&app, &tool(Tool::Kubectl)).wait().stdout;
    eventually_eq("the view", seen, format!("{} {first}", tenant.home));
    eventually_eq("the webhook", || webhook_sees(&tenant, &first), true);
    assert!(!webhook_sees(&tenant, &later) && !tenant.operator_lists("secrets", ""));

    for (name, value) in [(&first, None), (&later, Some(&family))] {
        let patch = json!({"metadata": {"labels": {"family": value}}});
        lab.admin()
            .patch(&format!("/api/v1/namespaces/{name}"), &patch)
            .ok();
    }
    eventually_eq("the new view", seen, format!("{} {later}", tenant.home));
    eventually_eq(
        "the old right",
        || tenant.operator_lists("secrets", &first),
        false,
    );
}

#[test]
fn under_a_glob_rights_and_webhooks_stop_at_the_skip_list_and_the_request_undoes_it() {
    let (tenant, family) = (Tenant::new(), unique("globbed"));
    let [inside, skipped] = ["in", "old"].map(|suffix| format!("{family}-{suffix}"));
    let skip = format!("--skip-namespaces={family}-o?d");
    tenant
        .confine_to(&format!("{family}-*"), &[&skip])
        .success();
    tenant.install();
    let grant = start_grant(&tenant);
    namespace(&skipped, &json!({}));
    namespace(&inside, &json!({}));
    for name in [&inside, &tenant.home] {
        eventually_eq("the right", || tenant.operator_lists("widgets", name), true);
        eventually_eq("the webhook", || webhook_sees(&tenant, name), true);
    }
    for name in [&skipped, &tenant.team] {
        assert!(!tenant.operator_lists("widgets", name) && !webhook_sees(&tenant, name));
    }
    let office = format!(
        "/apis/apps/v1/namespaces/kube-corral-{}/deployments",
        tenant.home
    );
    assert_eq!(tenant.user.client.get(&office).status, 403);

    // Back to names: the request takes grant and its bindings away.
    tenant.confine(&[]).success();
    drop(grant);
    tenant.follow_request("delete");
    eventually_eq(
        "the right",
        || tenant.operator_lists("widgets", &inside),
        false,
    );
    assert_eq!(Lab::shared().admin().get(&office).ok()["items"], json!([]));
}

#[test]
fn a_tenant_who_can_label_her_namespace_is_pointed_out() {
    let tenant = Tenant::new();
    Lab::shared().grant(&tenant.user, &tenant.home, "cluster-admin");
    tenant
        .confine_to("*", &["--namespace-selector=tier=web"])
        .success();
    let warning = format!(
        "change the scope themselves: `the tenant, in {}`",
        tenant.home
    );
    assert!(tenant.file("request.md").contains(&warning));
}

#[test]
fn a_tenant_who_got_to_grants_namespace_first_is_pointed_out() {
    let (lab, tenant) = (Lab::shared(), Tenant::new());
    let office = format!("kube-corral-{}", tenant.home);
    lab.create_namespace(&office);
    lab.grant(&tenant.user, &office, "edit");
    tenant.confine_to("team-*", &[]).success();
    assert!(tenant.file("request.md").contains("could take its token"));
}
