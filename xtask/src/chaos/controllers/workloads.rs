//! A namespace as it is once its controllers have done their work, so that they have none to do.

use corral_testkit::{Lab, pod_spec, unique};
use serde_json::{Value, json};

const REPLICAS: usize = 3;
/// The name of the ReplicaSet, and of the Service in front of it.
const WEB: &str = "web";
/// The claim that the Job's Pod uses. It is deleted, so only its protection keeps it.
pub(super) const CLAIM_IN_USE: &str = "in-use";
pub(super) const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";

/// A ClusterRole with what the four controllers need.
pub(super) fn controller_role(lab: &Lab) -> String {
    let core = [
        "pods",
        "services",
        "endpoints",
        "persistentvolumeclaims",
        "events",
    ];
    lab.role(json!([
        {"apiGroups": ["", "events.k8s.io"], "resources": core, "verbs": ["*"]},
        {"apiGroups": ["apps"], "resources": ["replicasets", "replicasets/status"], "verbs": ["*"]},
        {"apiGroups": ["batch"], "resources": ["jobs", "jobs/status"], "verbs": ["*"]},
    ]))
}

/// A ReplicaSet behind a Service, a running Job, and two PersistentVolumeClaims.
pub(super) struct Workloads {
    pub(super) namespace: String,
    replicas: usize,
    /// How many Pods have been given an address.
    addresses: usize,
}

impl Workloads {
    pub(super) fn create(lab: &Lab) -> Self {
        Self::create_in(lab, &unique("team"))
    }

    pub(super) fn create_in(lab: &Lab, namespace: &str) -> Self {
        lab.create_namespace(namespace);
        let mut workloads = Self {
            namespace: namespace.into(),
            replicas: REPLICAS,
            addresses: 0,
        };
        workloads.create_web(lab);
        workloads.create_job(lab);
        workloads
    }

    /// The path of the Namespace, and the prefix of its core resources.
    pub(super) fn path(&self) -> String {
        format!("/api/v1/namespaces/{}", self.namespace)
    }

    fn replica_sets(&self) -> String {
        format!("/apis/apps/v1/namespaces/{}/replicasets", self.namespace)
    }

    fn create_web(&mut self, lab: &Lab) {
        let (admin, labels) = (lab.admin(), json!({"app": WEB}));
        let set = json!({"metadata": {"name": WEB}, "spec": {
            "replicas": REPLICAS,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": scheduled()},
        }});
        let set = admin.post(&self.replica_sets(), &set).ok();
        let addresses = (0..REPLICAS).map(|_| {
            let pod = admin.post(&(self.path() + "/pods"), &pod_of(&set)).ok();
            json!({"ip": self.start(lab, &pod)})
        });
        let subsets = json!([{"addresses": Vec::from_iter(addresses), "ports": [{"port": 80}]}]);
        let spec = json!({"clusterIP": "None", "selector": labels, "ports": [{"port": 80}]});
        let service = json!({"metadata": {"name": WEB}, "spec": spec});
        admin.post(&(self.path() + "/services"), &service).ok();
        let endpoints = json!({"metadata": {"name": WEB}, "subsets": subsets});
        admin.post(&(self.path() + "/endpoints"), &endpoints).ok();
    }

    /// The spare claim has a finalizer that only the controllers remove, when the namespace goes.
    fn create_job(&mut self, lab: &Lab) {
        let (admin, claims) = (lab.admin(), self.path() + "/persistentvolumeclaims");
        for name in [CLAIM_IN_USE, "spare"] {
            let size = json!({"requests": {"storage": "1Mi"}});
            let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": size});
            let claim = json!({"metadata": {"name": name}, "spec": spec});
            admin.post(&claims, &claim).ok();
        }
        let mut spec = scheduled();
        spec["restartPolicy"] = "Never".into();
        spec["volumes"] =
            json!([{"name": "data", "persistentVolumeClaim": {"claimName": CLAIM_IN_USE}}]);
        let job = json!({"metadata": {"name": "batch"}, "spec": {"template": {"spec": spec}}});
        let jobs = format!("/apis/batch/v1/namespaces/{}/jobs", self.namespace);
        let mut pod = pod_of(&admin.post(&jobs, &job).ok());
        pod["metadata"]["finalizers"] = json!([JOB_TRACKING]);
        self.start(lab, &admin.post(&(self.path() + "/pods"), &pod).ok());
        admin.delete(&format!("{claims}/{CLAIM_IN_USE}")).ok();
    }

    /// Reports `pod` as ready, as a kubelet would, and returns its address.
    fn start(&mut self, lab: &Lab, pod: &Value) -> String {
        self.addresses += 1;
        let address = format!("10.0.{}.{}", self.addresses / 256, self.addresses % 256);
        let ready = json!([{"type": "Ready", "status": "True"}]);
        let status = json!({"status": {"phase": "Running", "podIP": address, "conditions": ready}});
        let name = pod["metadata"]["name"].as_str().unwrap_or_default();
        let path = format!("{}/pods/{name}/status", self.path());
        // An extra Pod may be deleted again at any moment.
        let reply = lab.admin().patch(&path, &status);
        assert!(matches!(reply.status, 200 | 404), "{reply:?}");
        address
    }

    pub(super) fn scale_up(&mut self, lab: &Lab) {
        self.replicas += 1;
        let patch = json!({"spec": {"replicas": self.replicas}});
        let path = format!("{}/{WEB}", self.replica_sets());
        lab.admin().patch(&path, &patch).ok();
    }

    /// Starts the ReplicaSet's new Pods, and says whether the Endpoints hold every replica.
    pub(super) fn start_pods_and_check(&mut self, lab: &Lab) -> bool {
        let query = format!("labelSelector=app={WEB}&fieldSelector=status.phase=Pending");
        let pending = lab.admin().get(&format!("{}/pods?{query}", self.path()));
        for pod in pending.ok()["items"].as_array().into_iter().flatten() {
            self.start(lab, pod);
        }
        let endpoints = lab.admin().get(&format!("{}/endpoints/{WEB}", self.path()));
        ready_addresses(&endpoints.json()) == self.replicas
    }
}

pub(super) fn ready_addresses(endpoints: &Value) -> usize {
    let subsets = endpoints["subsets"].as_array().into_iter().flatten();
    let addresses = subsets.filter_map(|subset| subset["addresses"].as_array());
    addresses.map(Vec::len).sum()
}

/// A claim is in use only by a scheduled Pod. With no kubelet, a grace period would never end.
fn scheduled() -> Value {
    let mut spec = pod_spec();
    spec["nodeName"] = "node".into();
    spec["terminationGracePeriodSeconds"] = 0.into();
    spec
}

/// A Pod as the controller of `owner` would make it.
fn pod_of(owner: &Value) -> Value {
    let (mut pod, metadata) = (owner["spec"]["template"].clone(), &owner["metadata"]);
    pod["metadata"]["generateName"] = metadata["name"].clone();
    pod["metadata"]["ownerReferences"] = json!([{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"],
        "name": metadata["name"], "uid": metadata["uid"], "controller": true,
    }]);
    pod
}
