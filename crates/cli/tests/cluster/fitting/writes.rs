//! Labels, webhook limits and moved Leases, as the server stores them.

use corral_testkit::{
    Process, Program, Signal, eventually, object_key, objects_in, program, scratch_dir, unique,
};
use serde_json::{Value, json};

use super::{LABEL, apply, grant_all, sidecar};
use crate::tenant::{Tenant, assert_change, maps};

const ADMISSION: &str = "admissionregistration.k8s.io";
const KINDS: [&str; 2] = [
    "validatingwebhookconfigurations",
    "mutatingwebhookconfigurations",
];

fn leases(namespace: &str) -> String {
    format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases")
}

fn in_scope() -> Value {
    json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["b", "a"]})
}

fn limit_flag() -> String {
    let conditions = json!([{"name": "scope", "expression": "1 == 1"}]);
    let selectors = json!([[in_scope()], [{"key": "team", "operator": "Exists"}]]);
    let limits = json!({"selectors": selectors, "conditions": conditions});
    format!("--limit-webhooks={limits}")
}

#[test]
fn client_go_leads_in_the_installs_namespace_and_registers_limited_webhooks() {
    let tenant = Tenant::new(1);
    let (admin, install) = (tenant.lab.admin(), &tenant.namespaces[0]);
    grant_all(&tenant, ADMISSION, &KINDS);
    let record = scratch_dir().join("record");
    let proxy = sidecar(
        &tenant,
        &[
            "--move-leases=kube-system",
            "--label-writes=*webhookconfigurations",
            &limit_flag(),
            &format!("--record={}", record.display()),
        ],
    );
    let name = unique("guarded");
    let mut leader = Process::spawn(proxy.client.command(program(Program::Guarded)).arg(&name));
    leader.until_prints("registered");
    let lease = || admin.get(&format!("{}/{name}", leases(install))).ok()["spec"].take();
    let first = lease();
    assert_eq!(first["holderIdentity"], "guarded");
    eventually("a renewal", || {
        (lease()["renewTime"] != first["renewTime"]).then_some(())
    });
    leader.signal(Signal::TERM);
    leader.wait().success();
    assert_eq!(lease()["holderIdentity"], "");

    for kind in KINDS {
        let stored = admin.delete(&format!(
            "/apis/{ADMISSION}/v1/{kind}?fieldSelector=metadata.name={name}"
        ));
        let stored = &stored.ok()["items"][0];
        let labels = json!({"app": "guarded", LABEL: install});
        assert_eq!(stored["metadata"]["labels"], labels);
        let (webhook, theirs) = (&stored["webhooks"][0], json!({"theirs": "yes"}));
        assert_eq!(webhook["objectSelector"], json!({"matchLabels": theirs}));
        assert_eq!(
            webhook["namespaceSelector"],
            json!({"matchLabels": theirs, "matchExpressions": [in_scope()]})
        );
        assert_eq!(
            webhook["matchConditions"],
            json!([{"name": "theirs", "expression": "true"}, {"name": "scope", "expression": "1 == 1"}])
        );
    }
    let recorded = std::fs::read_to_string(record).unwrap();
    assert!(recorded.contains(install) && !recorded.contains("kube-system"));
    assert_eq!(proxy.log().matches("Leases in kube-system").count(), 1);
}

#[test]
fn every_request_and_review_about_a_moved_lease_is_about_the_installs() {
    let tenant = Tenant::new(1);
    let (install, asked) = (&tenant.namespaces[0], leases("kube-system"));
    let proxy = sidecar(&tenant, &["--move-leases=kube-system"]);
    let (client, one, key) = (&proxy.client, format!("{asked}/l"), format!("{install}/l"));
    let mut watch = client.watch(&format!("{asked}?watch=true"));
    let metadata = json!({"name": "l", "namespace": "kube-system"});
    let yaml = format!("apiVersion: coordination.k8s.io/v1\nkind: Lease\nmetadata: {metadata}");
    apply(client, &one, yaml).ok();
    let patch = json!({"metadata": metadata, "spec": {"holderIdentity": "a"}});
    client.patch(&one, &patch).ok();
    assert_eq!(object_key(&client.get(&one).ok()), key);
    for collection in [&asked, "/apis/coordination.k8s.io/v1/leases"] {
        let path = format!("{collection}?fieldSelector=metadata.namespace=kube-system");
        assert_eq!(objects_in(&client.get(&path).ok()), [&*key]);
    }
    client.delete(&one).ok();
    for kind in ["ADDED", "MODIFIED", "DELETED"] {
        assert_change(&watch.change(), kind, &key);
    }

    let can_i = |args: &[&str]| client.kubectl(&[&["auth", "can-i"], args].concat()).stdout;
    assert_eq!(can_i(&["update", "leases", "-n", "kube-system"]), "yes\n");
    assert_eq!(can_i(&["update", "leases", "-n", "default"]), "no\n");
    assert_eq!(can_i(&["update", "pods", "-n", "kube-system"]), "no\n");
    assert!(can_i(&["--list", "-n", "kube-system"]).contains("leases"));
    assert!(!can_i(&["--list", "-n", "default"]).contains("leases"));
}

#[test]
fn a_labelled_body_means_what_it_meant_and_a_bad_one_gets_the_servers_answer() {
    let tenant = Tenant::new(1);
    let (install, direct) = (&tenant.namespaces[0], &tenant.user.client);
    let proxy = sidecar(&tenant, &["--label-writes=configmaps"]);
    let (client, all) = (&proxy.client, maps(install));
    let yaml = |name| {
        let data = r#"{a: "\x85 \x7f \u2028 \uffff é", b: 2001-01-01, c: &c '010', d: *c}"#;
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\nimmutable: no\ndata: {data}"
        )
    };
    let plain = apply(direct, &format!("{all}/plain"), yaml("plain")).ok();
    let fitted = apply(client, &format!("{all}/fitted"), yaml("fitted")).ok();
    assert_eq!(fitted["metadata"]["labels"], json!({LABEL: install}));
    assert_eq!(fitted["data"], plain["data"]);
    assert_eq!(fitted["immutable"], false);

    let patched = client.patch(&format!("{all}/plain"), &json!({"data": {"e": "f"}}));
    assert_eq!(patched.ok()["metadata"]["labels"], Value::Null);
    let stated = json!({"metadata": {"name": "stated", "labels": {LABEL: "Shared"}}});
    assert_eq!(
        client.post(&all, &stated).ok()["metadata"]["labels"][LABEL],
        "Shared"
    );
    let large = json!({"metadata": {"name": "large"}, "data": {"a": "a".repeat(900_000)}});
    assert_eq!(
        client.post(&all, &large).ok()["metadata"]["labels"][LABEL],
        **install
    );

    for (content_type, body) in [
        ("application/json", r#"{"metadata":{"name":"a"}"#),
        ("application/json", r#"{"metadata":{"labels":[]}}"#),
        ("application/json", r#"{"metadata":{"name":"a"},"odd":1}"#),
        ("application/yaml", "a: [b"),
        ("application/vnd.kubernetes.protobuf", "k8s\0\x12\x05a"),
        ("application/cbor", "a"),
    ] {
        let path = format!("{all}?fieldValidation=Strict");
        let [ours, theirs] = [client, direct].map(|client| {
            let reply = client
                .request("POST", &path)
                .body(content_type, body)
                .send();
            (reply.status, reply.text())
        });
        assert!(ours == theirs && ours.0 >= 400, "{ours:?} {theirs:?}");
    }
}

#[test]
fn an_apply_gets_the_limits_unless_it_only_sets_the_ca() {
    let tenant = Tenant::new(1);
    grant_all(&tenant, ADMISSION, &KINDS);
    let proxy = sidecar(&tenant, &[&limit_flag()]);
    let name = unique("hooks");
    let path = format!("/apis/{ADMISSION}/v1/{}/{name}", KINDS[0]);
    let yaml = |webhooks: Value| {
        format!(
            "apiVersion: {ADMISSION}/v1\nkind: ValidatingWebhookConfiguration\nmetadata: {{name: {name}}}\nwebhooks: {webhooks}"
        )
    };
    let webhook = |name, key| {
        json!({
            "name": name, "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"service": {"namespace": tenant.namespaces[0], "name": "none"}},
            "namespaceSelector": {"matchExpressions": [{"key": key, "operator": "Exists"}]},
        })
    };
    let both = json!([webhook("a.b.c", "theirs"), webhook("d.e.f", "team")]);
    apply(&proxy.client, &path, yaml(both)).ok();
    let only_ca = json!([{"name": "a.b.c", "clientConfig": {"caBundle": "Y2E="}}]);
    let request = (proxy.client).request("PATCH", &format!("{path}?fieldManager=ca&force=true"));
    let stored = request
        .body("application/apply-patch+yaml", yaml(only_ca))
        .send()
        .ok();

    let exists = |key| json!({"key": key, "operator": "Exists"});
    for (index, expected) in [
        json!([exists("theirs"), in_scope()]),
        json!([exists("team")]),
    ]
    .iter()
    .enumerate()
    {
        let webhook = &stored["webhooks"][index];
        assert_eq!(&webhook["namespaceSelector"]["matchExpressions"], expected);
        assert_eq!(webhook["matchConditions"][0]["name"], "scope");
    }
    tenant.lab.admin().delete(&path).ok();
}
