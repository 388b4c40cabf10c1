//! Releases on a real node, in a namespace that enforces `restricted`.

use std::time::{Duration, Instant};

use corral_testkit::{
    Client, Lab, Node, PATIENCE, Pod, Process, Tool, Tunnel, User, eventually, eventually_eq,
    objects_in, run, tool, unique,
};
use serde_json::{Value, json};

use super::helm;
use crate::tenant::{BINARY, maps};

/// The ConfigMap of each [`team`], without the one that Kubernetes puts in every namespace.
const TEAM_MAPS: &str = "/api/v1/configmaps?fieldSelector=metadata.name=m";

struct Release<'a> {
    node: &'a Node,
    lab: &'a Lab,
    version: Tool,
    namespace: String,
    values: Value,
}

impl<'a> Release<'a> {
    /// A namespace that holds the gateway's certificate, and the values that every test needs.
    fn new(node: &'a Node, version: Tool) -> Self {
        let lab = &node.lab;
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
        let gateway = json!({"tls": {"secretName": "tls"}});
        let values = json!({"image": node.image_of(BINARY), "gateway": gateway});
        Self {
            node,
            lab,
            version,
            namespace,
            values,
        }
    }

    /// Installs or upgrades it.
    fn install(&self) {
        let args = ["upgrade", "--install", "-n", &self.namespace, "kube-corral"];
        run(&helm(self.version, self.lab.admin(), &args, &self.values)).success();
    }

    fn get(&self, api: &str, object: &str) -> Value {
        let path = format!("/apis/{api}/namespaces/{}/{object}", self.namespace);
        self.lab.admin().get(&path).ok()
    }

    /// Waits until one of its Deployments has only new pods, and all are ready.
    fn await_rollout(&self, component: &str) {
        let name = format!("deployment/kube-corral-{component}");
        self.lab
            .admin()
            .kubectl(&["rollout", "status", "-n", &self.namespace, &name])
            .success();
    }

    fn gateways(&self) -> Vec<Pod<'a>> {
        self.node
            .pods(&self.namespace, "app.kubernetes.io/component=gateway")
    }

    /// A way in to the gateway's Service.
    fn service(&self) -> Tunnel {
        self.node
            .reach_service(&self.namespace, "kube-corral-gateway", 443)
    }

    /// A client with no connection yet.
    fn client(&self, user: &User, gateway: &Tunnel) -> Client {
        user.client
            .at(&gateway.endpoint(self.lab.authority().certificate()))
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

/// Nothing is listed while a Service has no endpoints.
fn listed(client: &Client, path: &str) -> Vec<String> {
    let reply = client.request("GET", path).try_send();
    reply.map_or_else(|_| Vec::new(), |reply| objects_in(&reply.json()))
}

#[test]
fn under_helm_3_grant_binds_a_team_and_the_gateway_shows_it_their_namespaces() {
    let node = Node::shared();
    let (lab, family) = (&node.lab, unique("charted"));
    let (user, holder) = (lab.user(), lab.certificate_user(Some(&family)));
    let mut release = Release::new(node, Tool::Helm3);
    let to = [format!("user:{}", user.name), format!("group:{family}")];
    release.values["grants"]["team"] =
        json!({"clusterRole": "view", "to": to, "namespaces": [format!("{family}-*")]});
    let gateway = &mut release.values["gateway"];
    gateway["replicas"] = 1.into();
    gateway["clientCertificates"]["ca"] = lab.authority().certificate().into();
    release.install();
    release.await_rollout("gateway");
    let service = release.service();

    let keys = ["a", "b"].map(|suffix| team(lab, &format!("{family}-{suffix}")));
    for caller in [&user, &holder] {
        eventually_eq(
            "the merged list",
            || listed(&release.client(caller, &service), TEAM_MAPS),
            keys.clone(),
        );
        assert_eq!(caller.client.get(TEAM_MAPS).status, 403);
    }

    let (client, classes) = (
        release.client(&user, &service),
        "/apis/scheduling.k8s.io/v1/priorityclasses",
    );
    assert_eq!(client.get(classes).status, 403);
    release.values["gateway"]["rules"] = json!([{
        "subjects": [{"kind": "User", "name": user.name}],
        "clusterResources": [{"resources": ["priorityclasses"], "names": ["system-node-critical"]}],
    }]);
    release.install();
    // Any change to a pod makes the kubelet refresh its volumes, which otherwise takes a minute.
    let touch = json!({"metadata": {"annotations": {"touched": "yes"}}});
    let pod = release.gateways().remove(0);
    lab.admin().patch(&pod.path(), &touch).ok();
    eventually_eq(
        "the new rule",
        || listed(&client, classes),
        ["system-node-critical"],
    );
    assert_eq!(pod.status_of("gateway")["restartCount"], 0);

    let name = format!("corral:grant:{}:kube-corral:team", release.namespace);
    let path = format!(
        "/apis/rbac.authorization.k8s.io/v1/rolebindings?fieldSelector=metadata.name={name}"
    );
    assert_eq!(listed(lab.admin(), &path).len(), 2);
    let mut uninstall = lab.admin().command(tool(Tool::Helm3));
    run(uninstall.args(["uninstall", "kube-corral", "-n", &release.namespace])).success();
    eventually_eq("the bindings", || listed(lab.admin(), &path).len(), 0);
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
    let node = Node::start();
    let lab = &node.lab;
    define(lab, "Certificate", "cert-manager.io");
    define(lab, "ServiceMonitor", "monitoring.coreos.com");
    let (user, key) = (lab.user(), team(lab, "team"));
    let mut release = Release::new(&node, Tool::Helm4);
    release.values["serviceMonitor"]["enabled"] = true.into();
    release.values["gateway"]["tls"]["certManager"] =
        json!({"enabled": true, "issuerRef": {"name": "ca"}});
    release.values["grants"]["all"] = json!({"clusterRole": "view", "to": [format!("user:{}", user.name)], "skipNamespaces": ["kube-*", "default"]});
    release.install();
    release.await_rollout("gateway");
    let replicas = release.gateways();
    assert_eq!(replicas.len(), 2);
    for replica in replicas {
        let port = replica.reach(9001);
        let client = &release.client(&user, &port);
        eventually_eq(
            "the merged list",
            || listed(client, TEAM_MAPS),
            [key.as_str()],
        );
    }
    assert_eq!(user.client.get(&maps(&release.namespace)).status, 403);
    let grant = node.pod_matching(&release.namespace, "app.kubernetes.io/component=grant-all");
    let log = grant.log("grant");
    assert!(
        !log.is_empty() && !log.contains("admission policy"),
        "{log}"
    );
    let held = json!({"metadata": {"name": "held", "finalizers": ["example.com/hold"]}});
    lab.admin().post(&maps("team"), &held).ok();
    lab.admin().delete("/api/v1/namespaces/team").ok();
    eventually("the chart's policy to keep the binding", || {
        let conditions = lab.admin().get("/api/v1/namespaces/team").text();
        conditions.contains("kube-corral keeps this").then_some(())
    });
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
}

#[test]
fn the_service_refuses_no_connection_during_a_rollout() {
    let node = Node::shared();
    let (lab, name) = (&node.lab, unique("rolled"));
    let (user, key) = (lab.user(), team(lab, &name));
    lab.grant(&user, &name, "view");
    let release = Release::new(node, Tool::Helm4);
    release.install();
    release.await_rollout("gateway");
    let (service, old) = (release.service(), release.gateways());
    // Each call makes a new connection.
    let call = || {
        release
            .client(&user, &service)
            .request("GET", TEAM_MAPS)
            .try_send()
    };
    let view = || listed(&release.client(&user, &service), TEAM_MAPS);
    eventually("the merged list", || view().contains(&key).then_some(()));

    let refused_before = service.refusals();
    let values = &mut release.values.clone();
    values["podAnnotations"] = json!({"rolled": "yes"});
    let args = ["upgrade", "--wait", "-n", &release.namespace, "kube-corral"];
    let mut upgrade = Process::spawn(&helm(release.version, lab.admin(), &args, values));
    let mut replies = Vec::new();
    let deadline = Instant::now() + PATIENCE;
    while upgrade.is_running()
        || old
            .iter()
            .any(|pod| lab.admin().get(&pod.path()).status == 200)
    {
        assert!(Instant::now() < deadline, "the rollout does not end");
        replies.push(call());
        std::thread::sleep(Duration::from_millis(20));
    }
    upgrade.wait().success();

    assert_eq!(service.refusals(), refused_before);
    // The Lease changes hands once or twice. Each time, the one call that is under way may get 429
    // or lose its connection, and clients retry both.
    let (served, interrupted): (Vec<_>, Vec<_>) =
        (replies.iter()).partition(|reply| reply.as_ref().is_ok_and(|reply| reply.status != 429));
    assert!(interrupted.len() <= 2, "{interrupted:#?}");
    assert!(served.len() > 20, "only {} calls were served", served.len());
    for reply in served.into_iter().flatten() {
        assert!(objects_in(&reply.ok()).contains(&key), "{reply:?}");
    }
    assert_eq!((old.len(), release.gateways().len()), (2, 2));
}
