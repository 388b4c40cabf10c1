//! How soon a change of scope or access reaches an open watch, and what looking for one costs.

use std::time::Duration;

use anyhow::Result;
use corral_testkit::{Client, Front, Gateway, Lab, Proxy, Watch, eventually_eq};
use serde_json::json;

use super::cluster::Cluster;
use super::samples::timed;
use super::table;

/// The default `--recheck-interval`.
const INTERVAL: Duration = Duration::from_secs(10);

pub(super) fn report(cluster: &Cluster) -> Result<()> {
    let count = cluster.namespaces.len();
    table::heading(&[&format!("With {count} namespaces watched"), "Result"]);
    polled(cluster, count);
    indexed(cluster);
    watched(cluster);
    Ok(())
}

/// Nothing tells a tenant of a change in RBAC, so the proxy has to ask.
fn polled(cluster: &Cluster, count: usize) {
    let lab = &cluster.lab;
    let extra = lab.namespace("extra");
    mark(lab, &extra);
    let scope = format!("{},{extra}", cluster.namespaces[..count - 1].join(","));
    let front = Front::start(lab.endpoint());
    let upstream = cluster.tenant.client.at(front.endpoint());
    let flags = ["--namespaces", &scope, "--on-forbidden=skip"];
    let proxy = Proxy::start(cluster.binary, &upstream, &flags);

    let mut watch = open(&proxy.client);
    let is_open = || front.seen("watch=").len() >= count - 1;
    eventually_eq("every upstream watch", is_open, true);
    // The first round of checks begins one interval after the watch.
    std::thread::sleep(INTERVAL);
    let (before, cpu) = (front.seen("").len(), cluster.server.cpu());
    std::thread::sleep(INTERVAL);
    let rate = (front.seen("").len() - before) as f64 / INTERVAL.as_secs_f64();
    println!("| Upstream requests while nothing changes | {rate:.0} a second |");
    let share = |since: f64| (cluster.server.cpu() - since) / INTERVAL.as_secs_f64() / 10.0;
    println!("| Server CPU meanwhile | {:.1}% of a core |", share(cpu));

    let grant = lab.grant(&cluster.tenant, &extra, &cluster.role);
    print_delay("A RoleBinding is created", &mut watch, "ADDED");
    lab.revoke(grant);
    print_delay(
        "It is deleted just after that was noticed",
        &mut watch,
        "ERROR",
    );

    drop((proxy, front));
    std::thread::sleep(INTERVAL / 5);
    let cpu = cluster.server.cpu();
    std::thread::sleep(INTERVAL);
    println!(
        "| Server CPU with no proxy | {:.1}% of a core |",
        share(cpu)
    );
}

/// The gateway watches RBAC. Here the clock starts before the binding is sent.
fn indexed(cluster: &Cluster) {
    let (lab, tenant) = (&cluster.lab, cluster.lab.user());
    let [home, extra] = [(); 2].map(|()| lab.namespace("extra"));
    lab.grant(&tenant, &home, &cluster.role);
    mark(lab, &extra);
    let gateway = Gateway::start(cluster.binary, lab, json!({}));
    let mut watch = open(&gateway.client(&tenant));
    let (delay, ()) = timed(|| {
        lab.grant(&tenant, &extra, &cluster.role);
        assert_eq!(watch.change()["type"], "ADDED");
    });
    let change = "At the gateway, a tenant of one namespace gets a second";
    println!("| {change} | `ADDED` after {:.2} s |", delay / 1000.0);
}

fn watched(cluster: &Cluster) {
    let lab = &cluster.lab;
    lab.grant_cluster(&cluster.tenant, &lab.reader_role(&["namespaces"]));
    let flags = [
        "--namespaces",
        "bench-*",
        "--namespace-selector",
        "!retired",
    ];
    let proxy = Proxy::start(cluster.binary, &cluster.tenant.client, &flags);
    mark(lab, &cluster.namespaces[0]);
    let mut watch = open(&proxy.client);
    assert_eq!(watch.change()["type"], "ADDED");
    let path = format!("/api/v1/namespaces/{}", cluster.namespaces[0]);
    lab.admin()
        .patch(&path, &json!({"metadata": {"labels": {"retired": "yes"}}}))
        .ok();
    print_delay(
        "A Namespace is relabelled out of the selector",
        &mut watch,
        "DELETED",
    );
}

/// Gives `namespace` an object that the watches here select.
fn mark(lab: &Lab, namespace: &str) {
    let object = json!({"metadata": {"name": "reaction", "labels": {"reaction": "yes"}}});
    let path = format!("/api/v1/namespaces/{namespace}/configmaps");
    lab.admin().post(&path, &object).ok();
}

fn open(client: &Client) -> Watch {
    client.watch("/api/v1/configmaps?watch=true&labelSelector=reaction")
}

fn print_delay(change: &str, watch: &mut Watch, event: &str) {
    let (delay, ()) = timed(|| assert_eq!(watch.change()["type"], event));
    println!("| {change} | `{event}` after {:.2} s |", delay / 1000.0);
}
