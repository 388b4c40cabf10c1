//! How long the sidecar delays an app's start under a real kubelet.
//!
//! Two sidecars that do nothing show how much of that delay is the kubelet's own.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use corral_manifest::yaml;
use corral_testkit::{Node, eventually_eq, run, scratch_file, unique};
use serde_json::{Value, json};

use super::samples::{Spread, interleave, short};
use super::{Effort, table};

const HOME: &str = "ops";
/// The app prints the machine's uptime as it starts, which this process can read too.
const CLOCK: &str = "/proc/uptime";

pub(super) fn report(binary: &Path, effort: Effort) -> Result<()> {
    Node::check_host().map_err(|reason| anyhow!("cannot run a node: {reason}"))?;
    let node = Node::start();
    node.lab.create_namespace(HOME);
    let app = json!({"name": "app", "image": node.toolbox(), "command": ["cat", CLOCK]});
    let plain = json!({"serviceAccountName": "app", "restartPolicy": "Never", "containers": [app]});
    let confined = confine(&node, binary, &plain)?;

    let mut idle = json!({
        "name": "idle", "image": node.toolbox(), "restartPolicy": "Always",
        "command": ["sh", "-c", "httpd -p 8080 -h /etc; trap exit TERM; sleep 600 & wait"],
    });
    let (mut unprobed, mut probed) = (plain.clone(), plain.clone());
    unprobed["initContainers"] = json!([idle]);
    idle["startupProbe"] =
        json!({"httpGet": {"path": "/hostname", "port": 8080}, "periodSeconds": 1});
    probed["initContainers"] = json!([idle]);

    let times = interleave(
        1,
        effort.rounds(9),
        [
            &mut || time_to_start(&node, &plain),
            &mut || time_to_start(&node, &unprobed),
            &mut || time_to_start(&node, &probed),
            &mut || time_to_start(&node, &confined),
        ],
    )?;
    let times = times.map(|rounds| Spread::of(rounds, |time| time));
    table::heading(&[
        "The pod's sidecar",
        "From creation to the app's start, ms",
        "Delay, ms",
    ]);
    let names = [
        "None",
        "An idle one",
        "An idle one with a startup probe every second",
        "kube-corral",
    ];
    for (name, time) in names.into_iter().zip(&times) {
        table::row(&[
            name,
            &time.to_string(),
            &short(time.median() - times[0].median()),
        ]);
    }
    Ok(())
}

/// Applies a confined install but for its pod, and returns what became of that pod's `spec`.
fn confine(node: &Node, binary: &Path, spec: &Value) -> Result<Value> {
    let (rbac, name) = ("rbac.authorization.k8s.io/v1", json!({"name": "app"}));
    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]});
    let install = [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": name}),
        json!({"apiVersion": rbac, "kind": "ClusterRole", "metadata": name, "rules": [rule]}),
        json!({
            "apiVersion": rbac, "kind": "ClusterRoleBinding", "metadata": name,
            "roleRef": {"apiGroup": corral_api::RBAC, "kind": "ClusterRole", "name": "app"},
            "subjects": [{"kind": "ServiceAccount", "name": "app", "namespace": HOME}],
        }),
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": name, "spec": spec}),
    ];
    let install = install.map(|object| object.to_string()).join("\n---\n");
    let (admin, image) = (node.lab.admin(), node.image_of(binary));
    let mut command = admin.command(binary);
    command
        .arg("confine")
        .arg(scratch_file("install.yaml", install));
    command.args(["-n", HOME, "--namespaces", "default", "--image", &image]);
    let objects = yaml::read("the output", run(&command).success().as_bytes())?;
    let (pods, rest): (Vec<_>, Vec<_>) = objects.iter().partition(|object| object.kind() == "Pod");
    let rest = scratch_file("confined.yaml", yaml::write(rest));
    admin
        .kubectl(&["apply", "-f", &rest.to_string_lossy()])
        .success();
    let spec = &pods.first().context("the output has no pod")?.value()["spec"];
    ensure!(spec["initContainers"].is_array(), "the pod got no sidecar");
    Ok(spec.clone())
}

/// The milliseconds from asking for a pod until its app runs. The pod is gone afterwards.
fn time_to_start(node: &Node, spec: &Value) -> Result<f64> {
    let (admin, pod) = (node.lab.admin(), node.pod(HOME, &unique("timed")));
    let object = json!({"metadata": {"name": pod.name}, "spec": spec});
    let asked = std::fs::read_to_string(CLOCK)?;
    admin
        .post(&format!("/api/v1/namespaces/{HOME}/pods"), &object)
        .ok();
    ensure!(pod.exit_code("app") == 0, "the app failed");
    let started = pod.log("app");
    admin.delete(&pod.path()).ok();
    eventually_eq("the pod to go", || admin.get(&pod.path()).status, 404);
    Ok((seconds(&started)? - seconds(&asked)?) * 1000.0)
}

fn seconds(uptime: &str) -> Result<f64> {
    let first = uptime.split(' ').next().unwrap_or_default();
    first
        .parse()
        .with_context(|| format!("{uptime:?} is no uptime"))
}
