//! Injection changes nothing else about a real pod.

use serde_json::{Value, json};

use super::Tenant;
use corral_testkit::Node;

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The Deployment is `Guaranteed`, runs no pod by itself, and has one more file in its account folder.
fn manifests(tenant: &Tenant, node: &Node) -> String {
    let others = include_str!("install.yaml").split("---\n");
    let others =
        others.filter(|one| !one.contains("kind: Deployment") && !one.contains("kind: Job"));
    let app = json!({
        "name": "app",
        "image": node.toolbox(),
        "command": ["sleep", "600"],
        "resources": {"limits": {"cpu": "20m", "memory": "100Mi"}},
        "securityContext": {"runAsUser": 54321, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "account", "mountPath": ACCOUNT}],
    });
    let authority = |path| json!({"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": path}]}});
    let sources = json!([{"serviceAccountToken": {"path": "token"}}, authority("ca.crt"), authority("service-ca.crt")]);
    let spec = json!({
        "serviceAccountName": "lister",
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [app],
        "volumes": [{"name": "account", "projected": {"sources": sources}}],
    });
    let labels = json!({"app": "lister"});
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "lister", "namespace": tenant.home()},
        "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
    });
    Vec::from_iter(others.chain([&*deployment.to_string()])).join("---\n")
}

/// A container as another injector adds it, with a copy of the app's first mount that `picks`.
fn injected(app: &Value, name: &str, picks: fn(&str) -> bool) -> Value {
    let mut mounts = app["volumeMounts"].as_array().unwrap().iter();
    let mount = mounts
        .find(|mount| picks(mount["mountPath"].as_str().unwrap()))
        .unwrap();
    let script = format!(
        "kubectl auth whoami -o yaml --server https://kubernetes.default.svc --certificate-authority {0}/ca.crt --token $(cat {0}/token)",
        mount["mountPath"].as_str().unwrap()
    );
    let script = script.replace("$(", "$$(");
    let mut container = app.clone();
    container["name"] = name.into();
    container["command"] = json!(["sh", "-c", script]);
    container["volumeMounts"] = json!([mount]);
    container["env"].take();
    container
}

#[test]
fn a_pod_keeps_its_class_its_private_token_and_its_files_and_injected_containers_get_a_token() {
    let node = Node::shared();
    let tenant = Tenant::on(node);
    let limits = json!([{"type": "Container", "max": {"cpu": "50m", "memory": "100Mi"}}]);
    let range = json!({"metadata": {"name": "small"}, "spec": {"limits": limits}});
    let ranges = format!("/api/v1/namespaces/{}/limitranges", tenant.home());
    node.lab.admin().post(&ranges, &range).ok();
    tenant.install_from(&manifests(&tenant, node), 2, &[]);

    let mut spec = tenant.pod_spec();
    let app = spec["containers"][0].clone();
    let early = injected(&app, "early", |path| path.contains("serviceaccount"));
    let late = injected(&app, "late", |path| path == ACCOUNT);
    let init = spec["initContainers"].as_array_mut().unwrap();
    init.insert(0, early);
    init.push(late);
    let created = tenant.create_pod("fitted", &spec).ok();
    assert_eq!(created["status"]["qosClass"], "Guaranteed");

    let pod = node.pod(tenant.home(), "fitted");
    pod.until_ready();
    for container in ["early", "late"] {
        assert!(
            pod.log(container).contains(":lister"),
            "{}",
            pod.log(container)
        );
    }
    let run = |script: &str| {
        pod.exec("app", &format!("cd {ACCOUNT}; {script}"))
            .success()
    };
    assert_eq!(run("stat -L -c '%u %a' token").trim(), "54321 600");
    assert_eq!(
        run("cat service-ca.crt").trim(),
        node.lab.endpoint().ca.trim()
    );
}
