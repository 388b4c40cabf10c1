//! A registered Node whose kubelet is a loopback stand-in, which can also serve a metrics API.

use std::process::Command;

use serde_json::json;

use crate::lab::Lab;
use crate::process::Process;
use crate::programs::{Program, program};
use crate::samples::pod_spec;
use crate::scratch::{free_port, unique};
use crate::wait::eventually_eq;

/// A node whose pods log `log of NAMESPACE/POD`, and echo whatever is sent to them.
pub struct Node<'a> {
    /// The Node object's name.
    pub name: String,
    lab: &'a Lab,
    port: u16,
    _kubelet: Process,
}

impl<'a> Node<'a> {
    /// Starts the stand-in and registers it.
    pub fn start(lab: &'a Lab) -> Self {
        let mut command = Command::new(program(Program::Node));
        let (name, port) = (unique("node"), free_port());
        let (certificate, key) = lab.authority().server(&["127.0.0.1"]).files();
        command
            .arg(format!("-port={port}"))
            .arg("-cert")
            .arg(certificate)
            .arg("-key")
            .arg(key);
        let mut kubelet = Process::spawn(&command);
        kubelet.until_prints("listening");
        let node = json!({"metadata": {"name": name}, "status": {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        }});
        lab.admin().post("/api/v1/nodes", &node).ok();
        Self {
            name,
            lab,
            port,
            _kubelet: kubelet,
        }
    }

    /// Creates a pod on this node and marks it as running.
    pub fn run_pod(&self, namespace: &str, name: &str) {
        let mut spec = pod_spec();
        spec["nodeName"] = json!(self.name);
        spec["containers"][0]["stdin"] = json!(true);
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        let admin = self.lab.admin();
        admin
            .post(&pods, &json!({"metadata": {"name": name}, "spec": spec}))
            .ok();
        let status = json!({"status": {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": [{
                "name": "main", "ready": true, "restartCount": 0, "state": {"running": {}},
                "image": "example.test/app", "imageID": "", "containerID": "lab://main",
            }],
        }});
        admin.patch(&format!("{pods}/{name}/status"), &status).ok();
    }

    /// Aggregates `metrics.k8s.io`, which reports a pod called `measured` in every namespace.
    ///
    /// Discovery breaks once this node has gone, so use a private lab.
    pub fn serve_metrics(&self) {
        let admin = self.lab.admin();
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
            "service": {"namespace": "kube-system", "name": "metrics", "port": self.port},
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
    }
}
