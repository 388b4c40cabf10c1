//! `grant` and the sidecar of such an install, in real pods.

use corral_testkit::{Node, eventually_eq, unique};
use serde_json::json;

use super::{Tenant, namespace};

/// Whether the server sends a new Widget in `namespace` to the install's webhook, which does not answer.
fn webhook_sees(tenant: &Tenant, namespace: &str) -> bool {
    let widget = json!({"apiVersion": format!("{}/v1", tenant.group), "kind": "Widget", "metadata": {"name": "w"}});
    let path = format!(
        "/apis/{}/v1/namespaces/{namespace}/widgets?dryRun=All",
        tenant.group
    );
    let reply = tenant.lab.admin().post(&path, &widget);
    reply.text().contains("failed calling webhook")
}

#[test]
fn under_a_selector_the_operator_sees_its_own_namespace_and_those_that_gain_the_label() {
    let (node, family) = (Node::shared(), unique("selected"));
    let (lab, tenant) = (&node.lab, Tenant::on(node));
    let [first, later] = ["first", "later"].map(|suffix| format!("{family}-{suffix}"));
    namespace(tenant.lab, &first, &json!({"family": family}));
    namespace(tenant.lab, &later, &json!({}));
    let output = tenant.confine_to("*", &[&format!("--namespace-selector=family={family}")]);
    assert!(
        output.stderr.contains("Make sure that tenants can't"),
        "{output:?}"
    );
    assert!(!output.stderr.contains("so can change the scope"));
    assert!(!output.stderr.contains("could take its token"));
    tenant.install();

    let secrets = format!("/api/v1/namespaces/{}/secrets", tenant.home);
    lab.admin()
        .post(&secrets, &json!({"metadata": {"name": "marker"}}))
        .ok();
    let pod = node.pod_matching(&tenant.home, "app");
    pod.until_ready();
    let list =
        "kubectl get secrets -A --field-selector=metadata.name=marker -o=jsonpath={..namespace}";
    let seen = || pod.exec("manager", list).stdout;
    eventually_eq("the view", seen, format!("{} {first}", tenant.home));
    eventually_eq("the webhook", || webhook_sees(&tenant, &first), true);
    assert!(webhook_sees(&tenant, &tenant.home));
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
    let (tenant, family) = (Tenant::on(Node::shared()), unique("globbed"));
    let [inside, skipped] = ["in", "old"].map(|suffix| format!("{family}-{suffix}"));
    let skip = format!("--skip-namespaces={family}-o?d");
    tenant
        .confine_to(&format!("{family}-*"), &[&skip])
        .success();
    tenant.install();
    namespace(tenant.lab, &skipped, &json!({}));
    namespace(tenant.lab, &inside, &json!({}));
    for name in [&inside, &tenant.home] {
        eventually_eq("the right", || tenant.operator_lists("widgets", name), true);
        eventually_eq("the webhook", || webhook_sees(&tenant, name), true);
    }
    for name in [&skipped, &tenant.team] {
        assert!(!tenant.operator_lists("widgets", name) && !webhook_sees(&tenant, name));
    }
    let grants = format!(
        "/apis/apps/v1/namespaces/kube-corral-{}/deployments",
        tenant.home
    );
    assert_eq!(tenant.user.client.get(&grants).status, 403);

    // Back to names: the request takes grant and its bindings away.
    tenant.confine(&[]).success();
    tenant.convert();
    eventually_eq(
        "the right",
        || tenant.operator_lists("widgets", &inside),
        false,
    );
    assert_eq!(tenant.lab.admin().get(&grants).ok()["items"], json!([]));
}

#[test]
fn deleting_the_admins_file_revokes_the_bindings_that_grant_made() {
    let (tenant, selected) = (Tenant::on(Node::shared()), unique("owned"));
    let admin = tenant.lab.admin();
    namespace(tenant.lab, &selected, &json!({}));
    tenant.confine_to(&format!("{selected}*"), &[]).success();
    tenant.install();
    let path = format!(
        "/apis/{}/v1/namespaces/{selected}/rolebindings",
        corral_api::RBAC
    );
    let ours = || admin.get(&path).text().contains(&tenant.home);
    eventually_eq("the binding", ours, true);
    admin
        .paste("kubectl delete -f admin.yaml", &tenant.out)
        .success();
    eventually_eq("the binding", ours, false);
}
