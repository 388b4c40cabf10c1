//! Small objects and stock programs that several tests, the demo and the benchmark share.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::lab::{Lab, User};
use crate::tools::{Tool, tool};
use crate::wait::eventually_eq;

/// Runs `job` on every item, 16 at a time.
pub fn in_parallel<T: Sync>(items: &[T], job: impl Fn(&T) + Sync) {
    let next = AtomicUsize::new(0);
    std::thread::scope(|threads| {
        for _ in 0..items.len().min(16) {
            threads.spawn(|| {
                while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed)) {
                    job(item);
                }
            });
        }
    });
}

/// A pod spec with one container, `main`. Nothing in the lab pulls or runs it.
pub fn pod_spec() -> Value {
    json!({"containers": [{"name": "main", "image": "example.test/app", "ports": [{"containerPort": 80}]}]})
}

/// The command line of a stock kube-controller-manager that turns Deployments into Pods.
pub fn workload_controller(kubeconfig: &str) -> Vec<String> {
    let program = tool(Tool::KubeControllerManager).display().to_string();
    let flags = [
        "--controllers=deployment,replicaset",
        "--leader-elect=false",
        "--secure-port=0",
    ];
    let head = [program, "--kubeconfig".into(), kubeconfig.into()];
    head.into_iter().chain(flags.map(String::from)).collect()
}

impl Lab {
    /// A ClusterRole with what [`workload_controller`] needs.
    pub fn workload_controller_role(&self) -> String {
        let workloads = [
            "deployments",
            "deployments/status",
            "replicasets",
            "replicasets/status",
        ];
        self.role(json!([
            {"apiGroups": ["apps"], "resources": workloads, "verbs": ["*"]},
            {"apiGroups": ["", "events.k8s.io"], "resources": ["pods", "events"], "verbs": ["*"]},
        ]))
    }

    /// Creates a Deployment of two pods.
    pub fn create_deployment(&self, namespace: &str, name: &str) {
        let labels = json!({"app": name});
        let deployment = json!({"metadata": {"name": name}, "spec": {
            "replicas": 2,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod_spec()},
        }});
        let path = format!("/apis/apps/v1/namespaces/{namespace}/deployments");
        self.admin().post(&path, &deployment).ok();
    }

    /// Installs the CRD `widgets.lab.example.com`, unless it is there, and waits until it is served.
    pub fn install_widgets(&self) {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let crd = json!({"metadata": {"name": "widgets.lab.example.com"}, "spec": {
            "group": "lab.example.com",
            "scope": "Namespaced",
            "names": {"plural": "widgets", "kind": "Widget"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        }});
        let reply = self.admin().post(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            &crd,
        );
        assert!(matches!(reply.status, 201 | 409), "{reply:?}");
        for path in [
            "/apis/lab.example.com/v1",
            "/apis/lab.example.com/v1/widgets",
        ] {
            eventually_eq("widgets", || self.admin().get(path).status, 200);
        }
    }

    /// Creates `count` namespaces in which `user` holds `role`, and returns them in order.
    pub fn many_namespaces(
        &self,
        prefix: &str,
        count: usize,
        user: &User,
        role: &str,
    ) -> Vec<String> {
        let names: Vec<String> = (0..count).map(|n| format!("{prefix}-{n:04}")).collect();
        in_parallel(&names, |name| {
            self.create_namespace(name);
            self.grant(user, name, role);
        });
        names
    }
}
