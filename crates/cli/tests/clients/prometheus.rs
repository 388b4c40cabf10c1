//! Prometheus's service discovery. Every target is dropped, so that nothing is ever scraped.

use corral_testkit::{Client, Process, Tool, free_port, scratch_dir, scratch_file, tool};
use serde_json::{Value, json};

use crate::stage::Stage;

/// Prometheus takes a kubeconfig only from its configuration, which we write before `run` has made
/// one. So it finds the file by a link that the shell makes.
const LAUNCH: &str = r#"ln -s "$KUBECONFIG" kubeconfig && exec "$@""#;
const ROLES: [&str; 2] = ["service", "endpoints"];

/// A Service and its Endpoints in every namespace.
fn publish(stage: &Stage, name: &str) {
    let (metadata, ports) = (json!({"name": name}), json!([{"port": 80}]));
    stage.create(
        "/api/v1",
        "services",
        &json!({"metadata": metadata, "spec": {"ports": ports}}),
    );
    let subset = json!({"addresses": [{"ip": "192.0.2.1"}], "ports": ports});
    stage.create(
        "/api/v1",
        "endpoints",
        &json!({"metadata": metadata, "subsets": [subset]}),
    );
}

fn discovered(api: &Client, role: &str) -> Vec<String> {
    let reply = api.request("GET", "/api/v1/targets").try_send().ok();
    let targets = reply
        .filter(|reply| reply.status == 200)
        .map_or(Value::Null, |reply| reply.json());
    let key = |target: &Value| {
        let labels = Some(&target["discoveredLabels"]).filter(|labels| labels["job"] == role)?;
        let namespace = labels["__meta_kubernetes_namespace"].as_str()?;
        Some(format!(
            "{namespace}/{}",
            labels[format!("__meta_kubernetes_{role}_name")].as_str()?
        ))
    };
    targets["data"]["droppedTargets"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(key)
        .collect()
}

#[test]
fn prometheus_discovers_the_scopes_services_and_endpoints() {
    let (prometheus, stage) = (tool(Tool::Prometheus), Stage::with_role("view"));
    publish(&stage, "old");
    let (folder, address) = (scratch_dir(), format!("127.0.0.1:{}", free_port()));
    let jobs = ROLES.map(|role| {
        json!({
            "job_name": role,
            "kubernetes_sd_configs": [{"role": role, "kubeconfig_file": folder.join("kubeconfig")}],
            "relabel_configs": [{"action": "drop", "source_labels": ["job"], "regex": ".*"}],
        })
    });
    let config = scratch_file(
        "prometheus.yml",
        json!({"scrape_configs": jobs}).to_string(),
    );
    let mut command = stage.run(&[], "sh");
    command
        .args(["-c", LAUNCH, "sh"])
        .arg(prometheus)
        .current_dir(folder);
    command
        .args(["--web.listen-address", &address, "--config.file"])
        .arg(config);
    let (mut process, api) = (Process::spawn(&command), Client::plain(&address));
    for role in ROLES {
        stage.sees(&mut process, &["old"], |_| discovered(&api, role));
    }
    publish(&stage, "new");
    for role in ROLES {
        stage.sees(&mut process, &["old", "new"], |_| discovered(&api, role));
    }
}
