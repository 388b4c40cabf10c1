//! How soon a change of scope or access reaches an open watch, and what looking for one costs.

use std::time::Duration;

use corral_testkit::{Client, Front, Proxy, Watch, eventually_eq};
use serde_json::json;

use super::Bench;
use super::samples::timed;

const COUNT: usize = 1000;
const IDLE: Duration = Duration::from_secs(20);

pub(super) fn report(bench: &Bench) {
    println!("| With {COUNT} namespaces watched | Result |\n|---|---|");
    polled(bench);
    watched(bench);
}

/// Nothing tells a tenant of a change in RBAC, so the proxy has to ask.
fn polled(bench: &Bench) {
    let lab = &bench.lab;
    let extra = lab.namespace("extra");
    let scope = format!("{},{extra}", bench.namespaces[..COUNT - 1].join(","));
    let front = Front::start(lab.endpoint());
    let upstream = bench.tenant.client.at(front.endpoint());
    let proxy = Proxy::start(bench.binary, &upstream, &["--namespaces", &scope]);

    let open_all = |count: usize| {
        let opened = front.seen("watch=").len();
        let watch = open(&proxy.client);
        eventually_eq(
            "every upstream watch",
            || front.seen("watch=").len() >= opened + count,
            true,
        );
        watch
    };
    let watch = open_all(COUNT - 1);
    let before = front.seen("").len();
    std::thread::sleep(IDLE);
    let rate = (front.seen("").len() - before) as f64 / IDLE.as_secs_f64();
    println!("| Upstream requests while nothing changes | {rate:.0} a second |");

    let grant = lab.grant(&bench.tenant, &extra, "edit");
    print_delay("A RoleBinding is created", watch);
    let watch = open_all(COUNT);
    lab.revoke(grant);
    print_delay("It is deleted just after that was noticed", watch);
}

fn watched(bench: &Bench) {
    let lab = &bench.lab;
    lab.grant_cluster(&bench.tenant, &lab.reader_role(&["namespaces"]));
    let flags = [
        "--namespaces",
        "bench-*",
        "--namespace-selector",
        "!retired",
    ];
    let proxy = Proxy::start(bench.binary, &bench.tenant.client, &flags);
    let watch = open(&proxy.client);
    let path = format!("/api/v1/namespaces/{}", bench.namespaces[0]);
    lab.admin()
        .patch(&path, &json!({"metadata": {"labels": {"retired": "yes"}}}))
        .ok();
    print_delay("A Namespace is relabelled out of the selector", watch);
}

fn open(client: &Client) -> Watch {
    client.watch("/api/v1/secrets?watch=true")
}

fn print_delay(change: &str, mut watch: Watch) {
    let delay = timed(|| assert_eq!(watch.change()["object"]["code"], 410));
    println!("| {change} | 410 after {:.2} s |", delay.as_secs_f64());
}
