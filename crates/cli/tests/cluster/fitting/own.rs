//! `--cluster-resource RES=own` shows the objects that are labelled as the install's, or as shared.

use corral_testkit::{objects_in, run, unique};
use serde_json::{Value, json};

use super::{LABEL, grant_all, sidecar};
use crate::encodings::{ACCEPTS, fetch, initial_events, next_events, open, page};
use crate::tenant::{BINARY, Tenant, assert_gone, from_now, streaming, version, watch_from};

const CLASSES: &str = "/apis/node.k8s.io/v1/runtimeclasses";
const OWN: &str = "--cluster-resource=runtimeclasses=own";

fn class(name: &str, labels: Value) -> Value {
    json!({"metadata": {"name": name, "labels": labels}, "handler": "none"})
}

#[test]
fn an_install_sees_its_own_and_shared_objects_and_bulk_deletes_only_its_own() {
    let tenant = Tenant::new(1);
    let (admin, install) = (tenant.lab.admin(), &tenant.namespaces[0]);
    grant_all(&tenant, "node.k8s.io", &["runtimeclasses"]);
    let [ours, spared, shared, theirs, bare] = [(); 5].map(|()| unique("class"));
    let (mark, path) = (unique("mark"), |name| format!("{CLASSES}/{name}"));
    for object in [
        class(&shared, json!({LABEL: "Shared", &mark: "a"})),
        class(&theirs, json!({LABEL: tenant.outside, &mark: "a"})),
        class(&bare, json!({&mark: "a"})),
    ] {
        admin.post(CLASSES, &object).ok();
    }
    let direct = version(&tenant.user.client.get(CLASSES).ok());
    let proxy = sidecar(&tenant, &[OWN]);
    let client = &proxy.client;
    client
        .post(CLASSES, &class(&ours, json!({&mark: "a"})))
        .ok();
    client.post(CLASSES, &class(&spared, Value::Null)).ok();
    assert_gone(&client.watch(&watch_from(CLASSES, &direct)).change());

    let shown = [ours.clone(), spared.clone(), shared.clone()];
    for accept in ACCEPTS {
        assert_eq!(page(&fetch(client, CLASSES, accept).body).keys, shown);
        let mut stream = open(client, &streaming(CLASSES), accept);
        assert_eq!(next_events(&mut stream, 4), initial_events(&shown));
        let mut watch = open(client, &from_now(client, CLASSES), accept);
        admin
            .patch(
                &path(&theirs),
                &json!({"metadata": {"annotations": {"at": unique("now")}}}),
            )
            .ok();
        for value in [json!(install), Value::Null] {
            admin
                .patch(
                    &path(&bare),
                    &json!({"metadata": {"labels": {LABEL: value}}}),
                )
                .ok();
        }
        let expected = [format!("ADDED {bare}"), format!("DELETED {bare}")];
        assert_eq!(next_events(&mut stream, 2), expected, "{accept}");
        assert_eq!(next_events(&mut watch, 2), expected, "{accept}");
    }
    client.get(&path(&theirs)).ok();

    let marked = format!("{CLASSES}?labelSelector={mark}");
    assert_eq!(objects_in(&client.get(&marked).ok()), [&*ours, &shared]);
    client.delete(&marked).ok();
    assert_eq!(
        objects_in(&admin.get(&marked).ok()),
        [&*shared, &theirs, &bare]
    );
    admin.get(&path(&spared)).ok();

    let last = version(&client.get(CLASSES).ok());
    let other = tenant.proxy(&["--install", &tenant.outside, OWN]);
    assert_gone(&other.client.watch(&watch_from(CLASSES, &last)).change());
    assert_eq!(
        objects_in(&other.client.get(CLASSES).ok()),
        [shared, theirs]
    );
}

#[test]
fn each_flag_that_needs_an_install_says_so() {
    for flag in [
        OWN,
        "--label-writes=resourcequotas",
        "--move-leases=kube-system",
        "--limit-webhooks={}",
    ] {
        let mut command = std::process::Command::new(BINARY);
        let output = run(command
            .env("KUBECONFIG", "/nonexistent")
            .args(["run", flag, "--", "true"]));
        assert_eq!(output.status.code(), Some(2), "{flag}");
        assert!(output.stderr.contains("--install"), "{}", output.stderr);
    }
}
