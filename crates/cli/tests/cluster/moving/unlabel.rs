//! `unlabel`.

use corral_testkit::{Client, Front, Output, in_parallel, objects_in, run, unique};
use serde_json::{Value, json};

use crate::lost_output::{unread, without_room};
use crate::tenant::{BINARY, Tenant, maps};

const LABEL: &str = "capsule.clastix.io/managed-by";

fn unlabel(client: &Client, line: &str) -> Output {
    run(client.command(BINARY).arg("unlabel").args(line.split(' ')))
}

fn create(tenant: &Tenant, collection: &str, name: &str, value: &str) -> Value {
    let object = json!({"metadata": {"name": name, "labels": {LABEL: value, "app": "shop"}}});
    tenant.lab.admin().post(collection, &object).ok()
}

fn labelled(tenant: &Tenant, collection: &str) -> Vec<String> {
    let path = format!("{collection}?labelSelector={LABEL}");
    objects_in(&tenant.lab.admin().get(&path).ok())
}

#[test]
fn only_apply_writes_and_only_to_what_was_chosen() {
    let tenant = Tenant::new(2);
    let (first, second) = (&tenant.namespaces[0], &tenant.namespaces[1]);
    let secrets = format!("/api/v1/namespaces/{first}/secrets");
    create(&tenant, &maps(first), "a", "shop");
    create(&tenant, &maps(second), "b", "other");
    create(&tenant, &maps(&tenant.outside), "c", "shop");
    create(&tenant, &secrets, "d", "shop");
    let choice = format!("--resources configmaps --namespaces {}", tenant.scope());

    let front = Front::start(tenant.lab.endpoint());
    let behind_front = tenant.user.client.at(front.endpoint());
    let listed = unlabel(&behind_front, &format!("{LABEL} {choice}")).success();
    assert_eq!(
        listed,
        format!("configmaps/a -n {first}\nconfigmaps/b -n {second}\n")
    );
    assert!(
        front
            .seen("")
            .iter()
            .all(|request| request.method != "PATCH")
    );

    // The admin reads the whole cluster at once, and the tenant one namespace at a time.
    let removed = unlabel(
        tenant.lab.admin(),
        &format!("{LABEL}=shop {choice} --apply"),
    );
    assert_eq!(removed.success(), format!("configmaps/a -n {first}\n"));
    let removed = unlabel(&tenant.user.client, &format!("{LABEL} {choice} --apply"));
    assert_eq!(removed.success(), format!("configmaps/b -n {second}\n"));

    for path in [maps(first) + "/a", maps(second) + "/b"] {
        let object = tenant.lab.admin().get(&path).ok();
        assert_eq!(object["metadata"]["labels"], json!({"app": "shop"}));
    }
    assert_eq!(labelled(&tenant, &maps(&tenant.outside)).len(), 1);
    assert_eq!(labelled(&tenant, &secrets).len(), 1);
}

#[test]
fn every_page_is_read() {
    let tenant = Tenant::new(1);
    let collection = maps(&tenant.namespaces[0]);
    let names: Vec<_> = (0..510).map(|n| format!("map-{n}")).collect();
    in_parallel(&names, |name| {
        drop(create(&tenant, &collection, name, "shop"))
    });
    let line = format!(
        "{LABEL} --resources configmaps --namespaces {}",
        tenant.scope()
    );
    let listed = unlabel(&tenant.user.client, &line).success();
    assert_eq!(listed.lines().count(), names.len());
}

#[test]
fn cluster_scoped_objects_are_touched_only_by_name() {
    let tenant = Tenant::new(1);
    let (admin, value) = (tenant.lab.admin(), unique("tenant"));
    let name = format!("{value}: is it?");
    create(
        &tenant,
        "/apis/rbac.authorization.k8s.io/v1/clusterroles",
        &name,
        &value,
    );
    for namespace in [&tenant.namespaces[0], &tenant.outside] {
        let patch = json!({"metadata": {"labels": {LABEL: value}}});
        admin
            .patch(&format!("/api/v1/namespaces/{namespace}"), &patch)
            .ok();
    }
    let line = format!(
        "{LABEL}={value} --apply --namespaces {} --resources",
        tenant.scope()
    );
    assert_eq!(unlabel(admin, &format!("{line} *")).success(), "");
    let line = format!("{line} namespaces,clusterroles");
    let expected = format!(
        "namespaces/{}\nclusterroles.rbac.authorization.k8s.io/{name}\n",
        tenant.scope()
    );
    assert_eq!(unlabel(admin, &line).success(), expected);
    assert_eq!(unlabel(admin, &line).success(), "");
}

#[test]
fn a_failure_is_reported_and_the_rest_is_done() {
    let tenant = Tenant::new(1);
    let (own, read_only) = (&tenant.namespaces[0], tenant.lab.namespace("shelf"));
    tenant.lab.grant(&tenant.user, &read_only, "view");
    create(&tenant, &maps(&read_only), "a", "shop");
    create(&tenant, &maps(own), "b", "shop");
    let scope = format!("{own},{read_only},{}", tenant.outside);
    let line = format!("{LABEL} --apply --resources configmaps --namespaces {scope}");
    let output = unlabel(&tenant.user.client, &line);
    assert_eq!(
        (output.status.code(), output.stdout),
        (Some(2), format!("configmaps/b -n {own}\n"))
    );
    assert!(
        output.stderr.contains("lists that failed: 1, patches: 1"),
        "{}",
        output.stderr
    );
}

#[test]
fn a_label_that_is_put_back_is_a_failure() {
    let tenant = Tenant::new(1);
    let line = format!(
        "kubernetes.io/metadata.name --apply --resources namespaces --namespaces {}",
        tenant.scope()
    );
    let output = unlabel(tenant.lab.admin(), &line);
    assert_eq!(output.status.code(), Some(2));
    assert!(output.stderr.contains("put back"), "{}", output.stderr);
}

#[test]
fn a_vague_request_is_refused() {
    let tenant = Tenant::new(1);
    for (line, cause) in [
        ("app", "--resources"),
        ("app --resources configmap", "did you mean"),
        ("app,tier --resources pods", "one label"),
        ("!app --resources pods", "one label"),
        ("app!=shop --resources pods", "one label"),
    ] {
        let output = unlabel(&tenant.user.client, line);
        assert_eq!(output.status.code(), Some(2));
        assert!(output.stderr.contains(cause), "{}", output.stderr);
    }
}

#[test]
fn output_that_is_lost_stops_no_removal() {
    let tenant = Tenant::new(1);
    let collection = maps(&tenant.namespaces[0]);
    let apply = || {
        for _ in 0..6 {
            create(&tenant, &collection, &unique("map"), "shop");
        }
        let mut command = tenant.user.client.command(BINARY);
        command.args(["unlabel", LABEL, "--apply", "--resources=configmaps"]);
        command.args(["--namespaces", &tenant.scope()]);
        command
    };
    assert_eq!(unread(&mut apply()), Some(0));
    assert_eq!(labelled(&tenant, &collection), [""; 0]);
    assert_eq!(without_room(&mut apply()), Some(2));
    assert_eq!(labelled(&tenant, &collection), [""; 0]);
}

#[test]
fn a_namespace_that_a_glob_chose_and_that_refuses_is_a_failure() {
    let tenant = Tenant::new(1);
    let rules =
        json!([{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list", "watch"]}]);
    tenant
        .lab
        .grant_cluster(&tenant.user, &tenant.lab.role(rules));
    let glob = tenant.outside.replacen('-', "?", 1);
    let line = format!(
        "{LABEL} --resources configmaps --namespaces {},{glob}",
        tenant.scope()
    );
    let output = unlabel(&tenant.user.client, &line);
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    assert!(output.stderr.contains(&tenant.outside), "{output:?}");
    unlabel(&tenant.user.client, &format!("{line} --on-forbidden skip")).success();
}

#[test]
fn a_group_that_is_down_is_a_failure_if_a_wildcard_chose_it() {
    let tenant = Tenant::new(1);
    let front = Front::start(tenant.lab.endpoint());
    front.fail("/apis/batch/v1", 404);
    let status = |choice: &str| {
        let line = format!(
            "{LABEL} --namespaces {} --resources {choice}",
            tenant.scope()
        );
        unlabel(&tenant.lab.admin().at(front.endpoint()), &line)
            .status
            .code()
    };
    assert_eq!(status("*"), Some(2));
    assert_eq!(status("* --skip-resources batch/*"), Some(0));
    assert_eq!(status("configmaps"), Some(0));
}
