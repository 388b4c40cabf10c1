//! A stand-in for metrics-server, as an example of an aggregated API.

use std::process::Command;

use serde_json::json;

use crate::lab::Lab;
use crate::process::Process;
use crate::programs::{Program, program};
use crate::scratch::free_port;
use crate::wait::eventually_eq;

/// Serves `metrics.k8s.io`, which reports a pod called `measured` in every namespace.
///
/// Discovery breaks once this has gone, so use a private lab.
pub struct MetricsApi {
    _server: Process,
}

impl MetricsApi {
    /// Starts it, and waits until the lab's API server offers it.
    pub fn start(lab: &Lab) -> Self {
        let (mut command, port) = (Command::new(program(Program::Metrics)), free_port());
        let (certificate, key) = lab.authority().server(&["127.0.0.1"]).files();
        command
            .arg(format!("-port={port}"))
            .arg("-cert")
            .arg(certificate)
            .arg("-key")
            .arg(key);
        let mut server = Process::spawn(&command);
        server.until_prints("listening");
        let admin = lab.admin();
        let service = json!({
            "metadata": {"name": "metrics"},
            "spec": {"type": "ExternalName", "externalName": "localhost"},
        });
        admin
            .post("/api/v1/namespaces/kube-system/services", &service)
            .ok();
        let api = json!({"metadata": {"name": "v1beta1.metrics.k8s.io"}, "spec": {
            "group": "metrics.k8s.io", "version": "v1beta1",
            "groupPriorityMinimum": 100, "versionPriority": 100,
            "service": {"namespace": "kube-system", "name": "metrics", "port": port},
            "insecureSkipTLSVerify": true,
        }});
        admin
            .post("/apis/apiregistration.k8s.io/v1/apiservices", &api)
            .ok();
        let listed = || {
            admin
                .kubectl(&["api-resources"])
                .stdout
                .contains("PodMetrics")
        };
        eventually_eq("the metrics API", listed, true);
        Self { _server: server }
    }
}
