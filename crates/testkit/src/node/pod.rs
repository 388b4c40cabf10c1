//! A pod that the node's kubelet runs.

use serde_json::{Value, json};

use super::{Node, Tunnel};
use crate::process::Output;
use crate::wait::{eventually, poll};

/// A pod on a node. Dropping it leaves the pod running.
pub struct Pod<'a> {
    node: &'a Node,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl Node {
    /// Creates a pod with these containers, which run from the [toolbox](Self::toolbox).
    #[track_caller]
    pub fn run_pod(&self, namespace: &str, name: &str, mut containers: Value) -> Pod<'_> {
        for container in containers.as_array_mut().expect("a list of containers") {
            container["image"] = self.toolbox().into();
        }
        let pod = json!({"metadata": {"name": name}, "spec": {"containers": containers}});
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        self.lab.admin().post(&pods, &pod).ok();
        self.pod(namespace, name)
    }

    /// The pod of this name.
    pub fn pod(&self, namespace: &str, name: &str) -> Pod<'_> {
        Pod {
            node: self,
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// The pods that match a label selector, apart from those that are being deleted.
    #[track_caller]
    pub fn pods(&self, namespace: &str, selector: &str) -> Vec<Pod<'_>> {
        let path = format!("/api/v1/namespaces/{namespace}/pods?labelSelector={selector}");
        let list = self.lab.admin().get(&path).ok();
        items(&list["items"])
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
            .filter_map(|pod| Some(self.pod(namespace, pod["metadata"]["name"].as_str()?)))
            .collect()
    }

    /// Waits for a controller to make a pod that matches a label selector.
    #[track_caller]
    pub fn pod_matching(&self, namespace: &str, selector: &str) -> Pod<'_> {
        let what = format!("a pod in {namespace} that matches {selector:?}");
        eventually(&what, || self.pods(namespace, selector).pop())
    }
}

impl Pod<'_> {
    /// Its path in the API.
    pub fn path(&self) -> String {
        format!("/api/v1/namespaces/{}/pods/{}", self.namespace, self.name)
    }

    /// The Pod object as it is now.
    #[track_caller]
    pub fn object(&self) -> Value {
        self.node.lab.admin().get(&self.path()).ok()
    }

    /// The status of a container or an init container, which is null until the kubelet reports one.
    #[track_caller]
    pub fn status_of(&self, container: &str) -> Value {
        let status = &self.object()["status"];
        let lists = ["initContainerStatuses", "containerStatuses"];
        let mut all = lists.into_iter().flat_map(|list| items(&status[list]));
        let found = all.find(|status| status["name"] == container);
        found.cloned().unwrap_or_default()
    }

    /// Polls until `probe` gives a value. A timeout shows the pod's events and logs.
    #[track_caller]
    pub fn until<T>(&self, what: &str, mut probe: impl FnMut(&Self) -> Option<T>) -> T {
        let Some(value) = poll(|| probe(self)) else {
            let described = self.kubectl(&["describe", "pod", &self.name]).stdout;
            let logs = self.kubectl(&["logs", &self.name, "--all-containers", "--ignore-errors"]);
            panic!("timed out waiting for {what}\n{described}\n{}", logs.stdout)
        };
        value
    }

    /// Waits until it is ready.
    #[track_caller]
    pub fn until_ready(&self) {
        self.until("the pod to be ready", |pod| {
            let object = pod.object();
            items(&object["status"]["conditions"])
                .any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
                .then_some(())
        });
    }

    /// Waits until a container has ended at least once, and returns its exit code.
    #[track_caller]
    pub fn exit_code(&self, container: &str) -> i64 {
        self.until("a container to end", |pod| {
            let status = pod.status_of(container);
            let code = |state: &str| status[state]["terminated"]["exitCode"].as_i64();
            code("state").or(code("lastState"))
        })
    }

    /// What a container has written, which is nothing before it starts.
    #[track_caller]
    pub fn log(&self, container: &str) -> String {
        let path = format!("{}/log?container={container}", self.path());
        let reply = self.node.lab.admin().get(&path);
        match reply.status {
            200 => reply.text(),
            _ => String::new(),
        }
    }

    /// Runs a shell script in a container that has a shell.
    #[track_caller]
    pub fn exec(&self, container: &str, script: &str) -> Output {
        self.kubectl(&[
            "exec", &self.name, "-c", container, "--", "sh", "-ec", script,
        ])
    }

    /// Sends SIGKILL to a running container, as the kernel does when memory runs out.
    #[track_caller]
    pub fn kill(&self, container: &str) {
        let status = self.status_of(container);
        let id = status["containerID"].as_str().expect("a running container");
        let id = id.trim_start_matches("containerd://");
        self.node.shell(&format!("ctr tasks kill -s KILL {id}"));
    }

    /// A way in to one of its ports.
    #[track_caller]
    pub fn reach(&self, port: u16) -> Tunnel {
        let ip = self.until("an address", |pod| {
            pod.object()["status"]["podIP"].as_str().map(str::to_owned)
        });
        self.node.reach(&format!("{ip}:{port}"))
    }

    #[track_caller]
    fn kubectl(&self, args: &[&str]) -> Output {
        let args = [&["--namespace", &self.namespace], args].concat();
        self.node.lab.admin().kubectl(&args)
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
