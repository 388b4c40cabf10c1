//! One namespace's binding is lost, and work goes on in the others.

use corral_testkit::{Credential, Lab, User, eventually, eventually_eq};
use serde_json::json;

use super::{Site, next};
use crate::tenant::{ALL_MAPS, Tenant, version, watch_from};

/// An account of `namespace`, with a token that is bound to the pod `operator`.
fn account_in_pod(lab: &Lab, namespace: &str) -> User {
    let (mut user, root) = (
        lab.service_account(namespace, "operator"),
        format!("/api/v1/namespaces/{namespace}"),
    );
    let mut spec = corral_testkit::pod_spec();
    spec["serviceAccountName"] = "operator".into();
    let pod = json!({"metadata": {"name": "operator"}, "spec": spec});
    lab.admin().post(&format!("{root}/pods"), &pod).ok();
    let request = json!({"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": "operator"}}});
    let token = lab
        .admin()
        .post(&format!("{root}/serviceaccounts/operator/token"), &request)
        .ok();
    user.client.credential = Credential::Token(token["status"]["token"].as_str().unwrap().into());
    user
}

#[test]
fn watches_go_on_lists_fail_and_the_missed_events_come_when_it_is_back() {
    let lab = Lab::shared();
    let home = lab.namespace("home");
    let tenant = Tenant::of(lab, account_in_pod(lab, &home), 1);
    lab.grant(&tenant.user, &home, "edit");
    let (lost, kept) = (tenant.outside.clone(), tenant.namespaces[0].clone());
    let binding = lab.grant(&tenant.user, &lost, "edit");
    let site = Site::of(tenant);
    let (tenant, client, mut open) = (&site.tenant, &site.proxy.client, site.watch(ALL_MAPS));
    site.set_scope(&[&kept, &lost]);
    assert_eq!(next(&mut open), format!("ADDED {lost}/theirs"));
    tenant.write(0, "first");
    let before = version(&open.change()["object"]);

    lab.revoke(binding);
    site.await_held("forbidden", 1.0);
    let refusal = client.get(ALL_MAPS);
    assert!(
        refusal.status == 403 && refusal.text().contains(&lost),
        "{refusal:?}"
    );
    assert_eq!(
        (site.write(&lost), site.health.get("/readyz").status),
        (403, 200)
    );
    let mut resumed = client.watch(&watch_from(ALL_MAPS, &before));
    tenant.write_in(&lost, "missed");
    tenant.write(0, "meanwhile");
    for watch in [&mut open, &mut resumed] {
        assert_eq!(next(watch), format!("ADDED {kept}/meanwhile"));
    }

    lab.grant(&tenant.user, &lost, "edit");
    for watch in [&mut open, &mut resumed] {
        assert_eq!(next(watch), format!("ADDED {lost}/missed"));
    }
    site.await_held("forbidden", 0.0);
    eventually_eq("the barrier to lift", || site.write(&lost), 201);
    for reason in ["NamespaceHeldBack", "NamespaceReleased"] {
        let path = format!(
            "/api/v1/namespaces/{home}/events?fieldSelector=involvedObject.name=operator,reason={reason}"
        );
        let event = eventually(reason, || {
            lab.admin().get(&path).ok()["items"].get(0).cloned()
        });
        assert!(
            event["message"].as_str().unwrap().ends_with(&lost),
            "{event}"
        );
    }
}

#[test]
fn a_lost_right_to_read_stops_the_writes_that_the_server_would_allow() {
    let (tenant, lab) = (Tenant::new(1), Lab::shared());
    let lost = tenant.outside.clone();
    let writer = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"]}]);
    lab.grant(&tenant.user, &lost, &lab.role(writer));
    let reading = lab.grant(&tenant.user, &lost, "view");
    let site = Site::of(tenant);
    let mut watch = site.watch(ALL_MAPS);
    site.set_scope(&[&site.tenant.namespaces[0], &lost]);
    next(&mut watch);
    eventually_eq("the join", || site.write(&lost), 201);
    lab.revoke(reading);
    site.await_held("forbidden", 1.0);
    assert_eq!(site.write(&lost), 423);
}
