//! `from-capsule`.

use std::process::Command;

use corral_testkit::{Gateway, Output, Process, objects_in, unique};
use serde_json::{Value, json};

use crate::tenant::{ALL_MAPS, BINARY, Tenant};

const SETTINGS: &str = include_str!("settings.yaml");

fn convert(input: &str, args: &[&str]) -> Output {
    let mut command = Command::new(BINARY);
    Process::spawn_with_input(command.args(["from-capsule", "-"]).args(args), input).wait()
}

fn rules(output: &Output) -> Value {
    serde_saphyr::from_str::<Value>(&output.stdout).unwrap()["rules"].take()
}

fn setting(subjects: Value) -> String {
    let metadata = json!({"name": "helpers", "namespace": "shop"});
    let object = json!({"apiVersion": "capsule.clastix.io/v1beta1", "kind": "ProxySetting", "metadata": metadata, "spec": {"subjects": subjects}});
    serde_json::to_string_pretty(&object).unwrap()
}

/// An entry that shares some Nodes, with `changes` laid over it.
fn nodes(changes: Value) -> Value {
    let mut entry = json!({"apiGroups": [""], "resources": ["nodes"], "selector": {"matchLabels": {"pool": "a"}}});
    (entry.as_object_mut().unwrap()).extend(changes.as_object().unwrap().clone());
    entry
}

fn ines_with(entry: Value) -> Value {
    json!({"kind": "User", "name": "ines", "clusterResources": [entry]})
}

#[test]
fn both_kinds_become_rules() {
    let output = convert(SETTINGS, &["--strict", "--group", "tenants"]);
    assert_eq!(output.status.code(), Some(0), "{}", output.stderr);
    let expected = json!([
        {"subjects": [{"kind": "Group", "name": "tenants"}]},
        {
            "subjects": [
                {"kind": "User", "name": "ines"},
                {"kind": "ServiceAccount", "name": "deployer", "namespace": "ci"},
            ],
            "resources": [],
            "clusterResources": [
                {"resources": ["storage.k8s.io/storageclasses"], "selector": "offered=yes,tier notin (gold)"},
            ],
        },
        {"subjects": [{"kind": "Group", "name": "support"}]},
    ]);
    assert_eq!(rules(&output), expected);
}

#[test]
fn what_would_grant_more_is_left_out_and_reported() {
    let ines = json!({"kind": "User", "name": "ines"});
    let older = json!({"kind": "User", "name": "ines", "proxySettings": [{"kind": "Nodes", "operations": ["List"]}]});
    let account = "system:serviceaccount:ci:deployer";
    for (subjects, report) in [
        (
            json!([ines_with(nodes(json!({"selector": null})))]),
            "no selector",
        ),
        (
            json!([ines_with(nodes(json!({"selector": {"matchLabels": {}}})))]),
            "an empty one",
        ),
        (
            json!([ines_with(nodes(json!({"operations": ["Get"]})))]),
            "without List",
        ),
        (
            json!([ines_with(nodes(json!({"operations": ["Delete"]})))]),
            "only for reading",
        ),
        (
            json!([ines_with(nodes(json!({"apiGroups": ["a.example.com/v1"]})))]),
            "one version",
        ),
        (
            json!([ines_with(nodes(json!({"resources": ["Nodes"]})))]),
            "matched nothing",
        ),
        (
            json!([ines_with(nodes(json!({}))), ines]),
            "only the last entry",
        ),
        (json!([older]), "the Tenant chooses"),
        (
            json!([ines, {"kind": "User", "name": account}]),
            "matched nobody",
        ),
        (
            json!([ines, {"kind": "ServiceAccount", "name": "deployer"}]),
            "matched nobody",
        ),
        (
            json!([ines, {"kind": "Group", "name": "system:authenticated"}]),
            "only Capsule's users",
        ),
    ] {
        let output = convert(&setting(subjects), &["--strict"]);
        assert_eq!(rules(&output), json!([{"subjects": [ines]}]), "{report}");
        assert_eq!(output.status.code(), Some(1));
        let said = &output.stderr;
        assert!(
            said.starts_with("left out: (stdin):") && said.contains(report),
            "{said}"
        );
    }
}

#[test]
fn a_wildcard_becomes_the_cluster_scoped_kinds_that_it_matches() {
    let crd = |plural: &str, scope| {
        let spec = json!({"group": "a.example.com", "scope": scope, "names": {"plural": plural, "kind": plural}});
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": plural}, "spec": spec}).to_string()
    };
    let crds = crd("pools", "Cluster") + &crd("widgets", "Namespaced");
    let shared = |group, resource, crds: &str, flags: &[&str]| {
        let entry = nodes(json!({"apiGroups": [group], "resources": [resource]}));
        let output = convert(&(setting(json!([ines_with(entry)])) + crds), flags);
        let resources = rules(&output)[0]["clusterResources"][0]["resources"].clone();
        (resources, output.stderr.contains("left out: "))
    };
    let core = json!(["core/namespaces", "core/nodes", "core/persistentvolumes"]);
    assert_eq!(shared("", "*", "", &[]), (core, false));
    assert_eq!(shared("*", "nodes", "", &[]), (json!(["core/nodes"]), true));
    assert_eq!(shared("", "pods", "", &[]), (Value::Null, true));
    let custom = "*.example.com";
    assert_eq!(shared(custom, "*", "", &[]), (Value::Null, true));
    assert_eq!(
        shared(custom, "*", &crds, &[]),
        (json!(["a.example.com/pools"]), false)
    );
    assert_eq!(
        shared(custom, "*", "", &["--keep-wildcards"]),
        (json!(["*.example.com/*"]), false)
    );
    assert_eq!(
        shared("b.example.com", "pools", "", &[]),
        (json!(["b.example.com/pools"]), false)
    );
}

/// The rules for settings that share every kind.
pub(crate) fn rules_for_everything() -> Value {
    let entry = nodes(json!({"apiGroups": ["*"], "resources": ["*"]}));
    rules(&convert(&setting(json!([ines_with(entry)])), &[]))
}

#[test]
fn input_that_is_not_understood_gives_no_rules_at_all() {
    let with = |changes| setting(json!([ines_with(nodes(changes))]));
    for (input, cause) in [
        (with(json!({"except": ["a"]})), "unknown field `except`"),
        (
            with(json!({"selector": {"matchLabel": {"a": "b"}}})),
            "unknown field `matchLabel`",
        ),
        (
            with(json!({"selector": {"matchLabels": {"a": "b,c"}}})),
            "not a label's",
        ),
        (
            SETTINGS.replace("v1beta1", "v2"),
            "only capsule.clastix.io/v1beta1",
        ),
        (setting(json!([])), "gives -A to every caller"),
        (String::new(), "empty"),
    ] {
        let output = convert(&input, &[]);
        assert_eq!(
            (output.status.code(), output.stdout.as_str()),
            (Some(2), "")
        );
        assert!(output.stderr.contains(cause), "{}", output.stderr);
    }
}

#[test]
fn a_gateway_on_the_result_shares_what_the_settings_did() {
    const CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";
    let (viewer, member) = (Tenant::new(1), Tenant::new(2));
    let (lab, offer) = (viewer.lab, unique("offer"));
    let [shared, ..] =
        [(&*offer, "plain"), (&offer, "gold"), ("no", "plain")].map(|(offered, tier)| {
            let metadata =
                json!({"name": unique("class"), "labels": {"offered": offered, "tier": tier}});
            let class = json!({"metadata": metadata, "provisioner": "example.com/disks"});
            lab.admin().post(CLASSES, &class).ok()["metadata"]["name"].take()
        });
    let written = member.write_everywhere("shop");
    let input = (SETTINGS
        .replace("ines", &viewer.user.name)
        .replace("yes", &offer))
    .replace(
        "Group, name: support",
        &format!("User, name: {}", member.user.name),
    );
    let config = serde_saphyr::from_str(&convert(&input, &[]).success()).unwrap();
    let account = lab.gateway_account();
    let rule = json!({"apiGroups": ["storage.k8s.io"], "resources": ["storageclasses"], "verbs": ["get", "list", "watch"]});
    lab.grant_cluster(&account, &lab.role(json!([rule])));
    let gateway = Gateway::start_as(BINARY, lab, account, config, &[]);

    let (viewer, member) = (gateway.client(&viewer.user), gateway.client(&member.user));
    assert_eq!(
        json!(objects_in(&viewer.get(CLASSES).ok())),
        json!([shared])
    );
    assert_eq!(viewer.get(ALL_MAPS).status, 403);
    assert_eq!(objects_in(&member.get(ALL_MAPS).ok()), written);
    assert_eq!(member.get(CLASSES).status, 403);
}
