//! Releases on a real server, in a namespace that enforces `restricted`.

use std::path::Path;

use corral_testkit::{
    Client, Endpoint, Lab, Pod, Process, Tool, User, eventually, eventually_eq, free_port,
    objects_in, run, tool, unique,
};
use serde_json::{Value, json};

use super::helm;
use crate::tenant::{ALL_MAPS, BINARY, maps};

struct Release<'a> {
    lab: &'a Lab,
    version: Tool,
    namespace: String,
    values: Value,
}

impl<'a> Release<'a> {
    /// A namespace that holds the gateway's certificate, and the values that every test needs.
    fn new(lab: &'a Lab, version: Tool) -> Self {
        let (admin, namespace) = (lab.admin(), lab.namespace("release"));
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let path = format!("/api/v1/namespaces/{namespace}");
        admin
            .patch(&path, &json!({"metadata": {"labels": labels}}))
            .ok();
        let pair = lab.authority().server(&["127.0.0.1"]);
        let files = json!({"tls.crt": pair.certificate, "tls.key": pair.key});
        let secret = json!({"metadata": {"name": "tls"}, "stringData": files});
        admin.post(&format!("{path}/secrets"), &secret).ok();
        let gateway = json!({"port": free_port(), "tls": {"secretName": "tls"}});
        let values = json!({"image": "corral", "bindAddress": "127.0.0.1", "gateway": gateway});
        Self {
            lab,
            version,
            namespace,
            values,
        }
    }

    /// Installs or upgrades it, and returns the notes.
    fn install(&self) -> String {
        let args = ["upgrade", "--install", "-n", &self.namespace, "kube-corral"];
        run(&helm(self.version, self.lab.admin(), &args, &self.values)).success()
    }

    fn get(&self, api: &str, object: &str) -> Value {
        let path = format!("/apis/{api}/namespaces/{}/{object}", self.namespace);
        self.lab.admin().get(&path).ok()
    }

    /// Starts a pod of one of its Deployments, and waits until that is ready.
    fn start(&self, component: &str) -> (Pod<'a>, Process) {
        let name = format!("kube-corral-{component}");
        let account = self.lab.service_account(&self.namespace, &name).client;
        eventually_eq(
            "its rights",
            || account.get("/api/v1/namespaces?limit=1").status,
            200,
        );
        let pod = Pod::of_workload(
            self.lab,
            &self.get("apps/v1", &format!("deployments/{name}")),
        );
        let process = pod.start(&pod.spec["containers"][0], Path::new(BINARY));
        (pod, process)
    }

    fn client(&self, user: &User) -> Client {
        user.client.at(&Endpoint {
            url: format!("https://127.0.0.1:{}", self.values["gateway"]["port"]),
            ca: self.lab.authority().certificate(),
        })
    }
}

/// Makes a namespace that holds one ConfigMap, and returns that map's key.
fn team(lab: &Lab, name: &str) -> String {
    lab.create_namespace(name);
    lab.admin()
        .post(&maps(name), &json!({"metadata": {"name": "m"}}))
        .ok();
    format!("{name}/m")
}

fn listed(client: &Client, path: &str) -> Vec<String> {
    objects_in(&client.get(path).json())
}

#[test]
fn under_helm_3_grant_binds_a_team_and_the_gateway_shows_it_their_namespaces() {
    let (lab, family) = (Lab::shared(), unique("charted"));
    let (user, holder) = (lab.user(), lab.certificate_user(Some(&family)));
    let mut release = Release::new(lab, Tool::Helm3);
    let to = [format!("user:{}", user.name), format!("group:{family}")];
    release.values["grants"]["team"] =
        json!({"clusterRole": "view", "to": to, "namespaces": [format!("{family}-*")]});
    let gateway = &mut release.values["gateway"];
    gateway["replicas"] = 1.into();
    gateway["clientCertificates"]["ca"] = lab.authority().certificate().into();
    release.install();
    let (_grant_pod, grant) = release.start("grant-team");
    let (pod, _gateway) = release.start("gateway");

    let keys = ["a", "b"].map(|suffix| team(lab, &format!("{family}-{suffix}")));
    for caller in [&user, &holder] {
        eventually_eq(
            "the merged list",
            || listed(&release.client(caller), ALL_MAPS),
            keys.clone(),
        );
        assert_eq!(caller.client.get(ALL_MAPS).status, 403);
    }

    let (client, classes) = (
        release.client(&user),
        "/apis/scheduling.k8s.io/v1/priorityclasses",
    );
    assert_eq!(client.get(classes).status, 403);
    release.values["gateway"]["rules"] = json!([{
        "subjects": [{"kind": "User", "name": user.name}],
        "clusterResources": [{"resources": ["priorityclasses"], "names": ["system-node-critical"]}],
    }]);
    let notes = release.install();
    pod.sync_volumes();
    eventually_eq(
        "the new rule",
        || listed(&client, classes),
        ["system-node-critical"],
    );

    drop(grant);
    let mut uninstall = lab.admin().command(tool(Tool::Helm3));
    run(uninstall.args(["uninstall", "kube-corral", "-n", &release.namespace])).success();
    let removal = notes
        .lines()
        .find_map(|line| line.trim().strip_prefix("kubectl "));
    let removed = lab
        .admin()
        .kubectl(&Vec::from_iter(removal.unwrap().split(' ')));
    assert_eq!(removed.success().lines().count(), 2);
}

/// A CRD with no schema, which stands in for an add-on's.
fn define(lab: &Lab, kind: &str, group: &str) {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": {
        "group": group, "scope": "Namespaced", "names": {"plural": plural, "kind": kind},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    }});
    lab.admin()
        .post(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            &crd,
        )
        .ok();
    eventually("the CRD", || {
        let found = lab.admin().kubectl(&["get", &plural]);
        found.status.success().then_some(())
    });
}

#[test]
fn under_helm_4_two_replicas_share_their_lease_and_both_answer() {
    let lab = Lab::start();
    define(&lab, "Certificate", "cert-manager.io");
    define(&lab, "ServiceMonitor", "monitoring.coreos.com");
    let (user, key) = (lab.user(), team(&lab, "team"));
    let mut release = Release::new(&lab, Tool::Helm4);
    release.values["serviceMonitor"]["enabled"] = true.into();
    release.values["gateway"]["tls"]["certManager"] =
        json!({"enabled": true, "issuerRef": {"name": "ca"}});
    release.values["grants"]["all"] = json!({"clusterRole": "view", "to": [format!("user:{}", user.name)], "skipNamespaces": ["kube-*", "default"]});
    let mut replicas = Vec::new();
    for _ in 0..2 {
        // Pods share this machine's addresses, so each needs a port of its own.
        release.values["gateway"]["port"] = free_port().into();
        release.install();
        replicas.push((release.start("gateway"), release.client(&user)));
    }
    let _grant = release.start("grant-all");
    for (_, client) in &replicas {
        eventually_eq(
            "the merged list",
            || listed(client, ALL_MAPS),
            [key.as_str()],
        );
    }
    assert_eq!(user.client.get(&maps(&release.namespace)).status, 403);
    let lease = release.get("coordination.k8s.io/v1", "leases/kube-corral-gateway");
    assert!(lease["spec"]["holderIdentity"].is_string(), "{lease}");

    let certificate = release.get("cert-manager.io/v1", "certificates/kube-corral-gateway");
    assert_eq!(certificate["spec"]["secretName"], "tls");
    let selected = |resource: &str, selector: &Value| {
        let pairs = selector.as_object().unwrap().iter();
        let terms = pairs.map(|(key, value)| format!("{key}={}", value.as_str().unwrap()));
        let (namespace, terms) = (&release.namespace, Vec::from_iter(terms).join(","));
        listed(
            lab.admin(),
            &format!("/api/v1/namespaces/{namespace}/{resource}?labelSelector={terms}"),
        )
        .len()
    };
    let budget = release.get("policy/v1", "poddisruptionbudgets/kube-corral-gateway");
    assert_eq!(
        selected("pods", &budget["spec"]["selector"]["matchLabels"]),
        2
    );
    let monitor = release.get(
        "monitoring.coreos.com/v1",
        "servicemonitors/kube-corral-metrics",
    );
    assert_eq!(
        selected("services", &monitor["spec"]["selector"]["matchLabels"]),
        1
    );
    for (service, pods) in [("gateway", 2), ("metrics", 3)] {
        let path = format!(
            "/api/v1/namespaces/{}/services/kube-corral-{service}",
            release.namespace
        );
        assert_eq!(
            selected("pods", &lab.admin().get(&path).ok()["spec"]["selector"]),
            pods
        );
    }

    // A pod without the Lease never overlaps another, on the way down or up.
    for (replicas, strategy) in [(1, "Recreate"), (2, "Recreate"), (3, "RollingUpdate")] {
        release.values["gateway"]["replicas"] = replicas.into();
        release.install();
        let deployment = release.get("apps/v1", "deployments/kube-corral-gateway");
        assert_eq!(deployment["spec"]["strategy"]["type"], strategy);
    }
}
