//! The cluster that the sections share: 1,000 namespaces with ten 1 KB objects of each of five
//! kinds, and a tenant who has a RoleBinding in each and no cluster-wide right.

use std::path::Path;

use anyhow::Result;
use corral_testkit::{
    Client, Lab, Proxy, User, eventually, free_port, in_parallel, kubernetes_version, pod_spec,
    unique,
};
use serde_json::{Value, json};

use super::Effort;
use super::usage::{Memory, Meter};

pub(super) const OBJECTS: usize = 10;
const PADDING: usize = 1000;
pub(super) const CONFIG_MAPS: &str = "/api/v1/configmaps";
/// The first [`FILLED`] have objects.
pub(super) const KINDS: [&str; 10] = [
    CONFIG_MAPS,
    "/api/v1/secrets",
    "/api/v1/services",
    "/api/v1/serviceaccounts",
    "/apis/apps/v1/deployments",
    "/api/v1/pods",
    "/api/v1/persistentvolumeclaims",
    "/apis/apps/v1/replicasets",
    "/apis/apps/v1/statefulsets",
    "/apis/batch/v1/jobs",
];
pub(super) const FILLED: usize = 5;

pub(super) struct Cluster<'a> {
    pub(super) binary: &'a Path,
    pub(super) effort: Effort,
    pub(super) lab: Lab,
    pub(super) tenant: User,
    /// The ClusterRole that the tenant is bound to.
    pub(super) role: String,
    pub(super) namespaces: Vec<String>,
    /// The API server and etcd.
    pub(super) server: Meter,
}

impl<'a> Cluster<'a> {
    pub(super) fn set_up(binary: &'a Path, effort: Effort) -> Self {
        let (lab, count) = (Lab::start(), effort.size(1000));
        eprintln!(
            "Filling {count} namespaces on Kubernetes {}.",
            kubernetes_version()
        );
        let resources = KINDS.iter().filter_map(|kind| kind.rsplit('/').next());
        let resources: Vec<_> = resources.chain(["limitranges", "endpoints"]).collect();
        let role = lab.role(json!([{"apiGroups": ["", "apps", "batch"], "resources": resources, "verbs": ["get", "list", "watch"]}]));
        let tenant = lab.user();
        let cluster = Self {
            binary,
            effort,
            namespaces: lab.many_namespaces("bench", count, &tenant, &role),
            server: Meter::Processes(lab.server_ids().into()),
            lab,
            tenant,
            role,
        };
        for kind in &KINDS[..FILLED] {
            cluster.fill(kind, count, 0..OBJECTS, PADDING);
        }
        cluster
    }

    /// Creates the objects `numbers`, each with `padding` bytes, in the first `count` namespaces.
    pub(super) fn fill(
        &self,
        kind: &str,
        count: usize,
        numbers: std::ops::Range<usize>,
        padding: usize,
    ) {
        let places = (0..count).flat_map(|index| numbers.clone().map(move |n| (index, n)));
        in_parallel(&Vec::from_iter(places), |(index, n)| {
            let labels = json!({"first-10": (*index < 10).to_string(), "first-100": (*index < 100).to_string()});
            self.create(kind, &self.namespaces[*index], *n, &labels, padding);
        });
    }

    /// Gives one further namespace the objects that each of the others has.
    pub(super) fn fill_another(&self, namespace: &str) {
        for kind in &KINDS[..FILLED] {
            (0..OBJECTS).for_each(|n| self.create(kind, namespace, n, &json!({}), PADDING));
        }
    }

    fn create(&self, kind: &str, namespace: &str, number: usize, labels: &Value, padding: usize) {
        let mut object = least_of(kind);
        object["metadata"] = json!({
            "name": format!("object-{number}"),
            "labels": labels,
            "annotations": {"padding": "x".repeat(padding)},
        });
        let reply = self.lab.admin().post(&within(kind, namespace), &object);
        assert_eq!(reply.status, 201, "{reply:?}");
    }

    /// Changes one ConfigMap of `namespace`.
    pub(super) fn write(&self, namespace: &str) {
        let path = within(CONFIG_MAPS, namespace) + "/object-1";
        let patch = json!({"data": {"mark": unique("mark")}});
        let reply = self.lab.admin().patch(&path, &patch);
        assert_eq!(reply.status, 200, "{reply:?}");
    }

    /// 10, 100 and 1,000, as far as there are so many namespaces.
    pub(super) fn sizes(&self) -> impl Iterator<Item = usize> {
        [10, 100, 1000]
            .into_iter()
            .filter(|count| *count <= self.namespaces.len())
    }

    /// A new proxy for the first `count` namespaces, set up as `confine` sets up a sidecar.
    pub(super) fn sidecar(&self, count: usize, flags: &[&str]) -> Sidecar {
        let (scope, health) = (
            self.namespaces[..count].join(","),
            format!("127.0.0.1:{}", free_port()),
        );
        let own = [
            "--credentials=caller",
            "--on-forbidden=fail",
            "--namespaces",
            &scope,
            "--health-listen",
            &health,
        ];
        let proxy = Proxy::start(self.binary, &self.tenant.client, &[&own, flags].concat());
        Sidecar {
            client: self.tenant.client.at(&proxy.client.endpoint),
            meter: Meter::process(proxy.process.id()),
            health: Client::plain(&health),
            proxy,
        }
    }
}

pub(super) struct Sidecar {
    proxy: Proxy,
    /// The tenant, through the proxy.
    pub(super) client: Client,
    pub(super) meter: Meter,
    pub(super) health: Client,
}

impl Sidecar {
    pub(super) fn memory(&self) -> Result<Memory> {
        Memory::of(self.proxy.process.id())
    }
}

/// Waits until the metrics that `health` serves show `count` upstream watches.
pub(super) fn await_watches(health: &Client, count: usize) {
    let line = format!("\nkube_corral_upstream_watches {count}\n");
    eventually("every upstream watch", || {
        health.get("/metrics").text().contains(&line).then_some(())
    });
}

/// The path of the collection `kind` in one namespace.
pub(super) fn within(kind: &str, namespace: &str) -> String {
    let (version, resource) = kind.rsplit_once('/').unwrap_or_default();
    format!("{version}/namespaces/{namespace}/{resource}")
}

/// A watch of `path` from now on. When this returns, all of its upstream watches are open.
pub(super) fn watch_from_now(client: &Client, path: &str) -> corral_testkit::Watch {
    let list = client.get(&format!("{path}?limit=1")).ok();
    let version = list["metadata"]["resourceVersion"]
        .as_str()
        .unwrap_or_default();
    client
        .http2()
        .watch(&format!("{path}?watch=true&resourceVersion={version}"))
}

fn least_of(kind: &str) -> Value {
    let labels = json!({"app": "bench"});
    match kind.rsplit('/').next() {
        Some("services") => {
            json!({"spec": {"type": "ExternalName", "externalName": "example.test"}})
        }
        Some("deployments") => json!({"spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod_spec()},
        }}),
        _ => json!({}),
    }
}
