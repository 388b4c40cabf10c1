//! kube-controller-manager, recorded at work and then run on what was learned. The server checks
//! owners' finalizers, as OpenShift does.

use std::collections::BTreeMap;
use std::path::Path;

use corral_rbac::{Right, Rights};
use corral_testkit::{
    Client, Lab, Process, Signal, eventually, eventually_eq, objects_in, scratch_dir, scratch_file,
    workload_controller,
};
use serde_json::{Value, json};

use super::{granted, learn, lines};
use crate::tenant::BINARY;

const POLICY: &str = "apiVersion: audit.k8s.io/v1
kind: Policy
rules:
- {level: None, userGroups: ['system:masters']}
- {level: Request}
";

#[test]
fn a_controller_works_on_its_learned_rights_and_needs_each_of_them() {
    let [audit, first, second] = ["audit", "first", "second"].map(|name| scratch_dir().join(name));
    let lab = Lab::with_flags(&[
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        &format!(
            "--audit-policy-file={}",
            scratch_file("policy", POLICY).display()
        ),
        &format!("--audit-log-path={}", audit.display()),
    ]);
    let (user, namespaces) = (lab.user(), [lab.namespace("team"), lab.namespace("team")]);
    let wide = lab.role(json!([
        {"apiGroups": ["apps"], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["pods", "events", "secrets"], "verbs": ["*"]},
    ]));
    let grants = (namespaces.each_ref()).map(|namespace| lab.grant(&user, namespace, &wide));
    let start = |recording: &Path| {
        let mut command = user.client.command(BINARY);
        command.args(["run", "--namespaces", &namespaces.join(","), "--record"]);
        command.arg(recording).arg("--");
        Process::spawn(command.args(workload_controller("{kubeconfig}")))
    };
    let stop = |mut controller: Process| {
        controller.signal(Signal::TERM);
        controller.wait().stderr
    };

    let controller = start(&first);
    for namespace in &namespaces {
        exercise(&lab, namespace, "before", &first);
    }
    stop(controller);
    let output = learn(&first, &["--name", "learned"]).success();
    let learned = granted(&output);
    assert_eq!(Vec::from_iter(learned.keys()), namespaces.each_ref());
    let finalizers = Right::new("update", "apps", "replicasets/finalizers");
    assert!(learned[&namespaces[0]].contains(&finalizers), "{output}");
    assert_eq!(
        granted(&learn(&audit, &["--user", &user.name]).success()),
        learned
    );
    let requests = distinct_requests(&audit);

    grants.into_iter().for_each(|grant| lab.revoke(grant));
    let file = scratch_file("learned.yaml", &output);
    (lab.admin()
        .kubectl(&["apply", "-f", file.to_str().unwrap()]))
    .success();
    let refusals = |namespace: &str| {
        let within = requests
            .iter()
            .filter(|event| event["objectRef"]["namespace"] == namespace);
        within
            .filter(|event| replay(&user.client, event) == 403)
            .count()
    };
    for namespace in &namespaces {
        eventually_eq("a replay with no 403", || refusals(namespace), 0);
    }
    let controller = start(&second);
    for namespace in &namespaces {
        exercise(&lab, namespace, "after", &second);
    }
    let log = stop(controller);
    assert!(!log.contains("forbidden"), "{log}");
    assert_eq!(lines(&second).iter().find(|line| line["code"] == 403), None);

    for (namespace, rights) in &learned {
        let path =
            format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/roles/learned");
        let grant = |rights: &Rights| {
            lab.admin()
                .patch(&path, &json!({"rules": rights.to_rules()}))
                .ok()
        };
        for right in rights {
            grant(&rights.filter(|other| other != right));
            eventually(&format!("a 403 without {right}"), || {
                (refusals(namespace) > 0).then_some(())
            });
            grant(rights);
            eventually_eq("a replay with no 403", || refusals(namespace), 0);
        }
    }
}

/// Makes the controller create, adopt, scale and repeat an Event. Adoption makes it `get` a
/// ReplicaSet, which otherwise it does only when it loses a race.
fn exercise(lab: &Lab, namespace: &str, name: &str, recording: &Path) {
    let admin = lab.admin();
    let pods = format!("/api/v1/namespaces/{namespace}/pods");
    let own_pods = || {
        objects_in(
            &admin
                .get(&format!("{pods}?labelSelector=app%3D{name}"))
                .ok(),
        )
    };
    lab.create_deployment(namespace, name);
    let recorded = |verb: &str, resource: &str| {
        let is_it = |line: &Value| {
            line["namespace"] == namespace && line["verb"] == verb && line["resource"] == resource
        };
        lines(recording).into_iter().find(is_it)
    };
    let two = eventually("pods", || Some(own_pods()).filter(|pods| pods.len() == 2));
    let pod = format!("{pods}/{}", two[0].split_once('/').unwrap().1);
    (admin.patch(&pod, &json!({"metadata": {"ownerReferences": null}}))).ok();
    eventually("the adoption", || recorded("patch", "pods"));
    let deployment = format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}");
    for replicas in [0, 1, 0, 1, 0] {
        (admin.patch(&deployment, &json!({"spec": {"replicas": replicas}}))).ok();
        eventually_eq("scaling", || own_pods().len(), replicas);
    }
    eventually("a repeated Event", || recorded("patch", "events"));
}

/// The first request of each sort that the server logged for the controller.
fn distinct_requests(audit: &Path) -> Vec<Value> {
    let mut requests = BTreeMap::new();
    for event in lines(audit) {
        let is_controller = (event["userAgent"].as_str())
            .is_some_and(|agent| agent.starts_with("kube-controller-manager"));
        if is_controller && event["stage"] != "RequestReceived" {
            let target =
                ["namespace", "resource", "subresource"].map(|key| &event["objectRef"][key]);
            requests
                .entry(json!([event["verb"], target]).to_string())
                .or_insert(event);
        }
    }
    requests.into_values().collect()
}

/// Sends a logged request again, to no effect, and returns its status.
fn replay(client: &Client, event: &Value) -> u16 {
    let path = event["requestURI"]
        .as_str()
        .unwrap()
        .split('?')
        .next()
        .unwrap();
    let (method, query, media_type) = match event["verb"].as_str().unwrap() {
        // The selector is refused after authorization, so the watch does not stay open.
        "watch" => ("GET", "watch=true&labelSelector=!!", ""),
        "get" | "list" => ("GET", "", ""),
        "delete" => ("DELETE", "dryRun=All", ""),
        "create" => ("POST", "dryRun=All", "application/json"),
        "update" => ("PUT", "dryRun=All", "application/json"),
        "patch" => (
            "PATCH",
            "dryRun=All",
            "application/strategic-merge-patch+json",
        ),
        other => panic!("the controller did not use to {other}"),
    };
    let request = client.request(method, &format!("{path}?{query}"));
    match media_type {
        "" => request.send().status,
        _ => {
            request
                .body(media_type, event["requestObject"].to_string())
                .send()
                .status
        }
    }
}
