//! How long lists, single reads and watch events take, directly and through the proxy.

use std::time::Duration;

use corral_testkit::{Client, Reply, Watch, in_parallel, objects_in, unique};
use serde_json::json;

use super::samples::{compare, print_heading, timed};
use super::{Bench, OBJECTS_PER_NAMESPACE, config_maps};

const ALL: &str = "/api/v1/configmaps";
const JSON: &str = "application/json";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

pub(super) fn report(bench: &Bench, rounds: usize) {
    print_heading();
    list(bench, 10, JSON, rounds);
    list(bench, 100, JSON, rounds);
    list(bench, 100, PROTOBUF, rounds);
    list(bench, 1000, JSON, rounds.div_ceil(4));
    single_read(bench, rounds * 10);
    event(bench, 1, rounds);
    event(bench, 100, rounds);
}

/// The direct side makes the proxy's own requests: one list, then the rest at its version.
fn list(bench: &Bench, count: usize, accept: &str, rounds: usize) {
    let proxy = bench.proxy(count);
    let (direct, through) = (bench.tenant.client.http2(), proxy.client.http2());
    assert_eq!(
        objects_in(&through.get(ALL).ok()).len(),
        count * OBJECTS_PER_NAMESPACE
    );
    let (first, rest) = (&bench.namespaces[0], &bench.namespaces[1..count]);
    let by_hand = || {
        let version = version_of(&read(&direct, &config_maps(first), JSON));
        let query = format!("?resourceVersion={version}&resourceVersionMatch=Exact");
        in_parallel(rest, |namespace| {
            drop(read(&direct, &(config_maps(namespace) + &query), accept))
        });
    };
    let encoding = if accept == JSON { "JSON" } else { "protobuf" };
    compare(
        &format!("List {count} namespaces, {encoding}"),
        rounds,
        || timed(by_hand),
        || timed(|| drop(read(&through, ALL, accept))),
    );
}

fn single_read(bench: &Bench, rounds: usize) {
    let proxy = bench.proxy(10);
    let (direct, through) = (bench.tenant.client.http2(), proxy.client.http2());
    let path = config_maps(&bench.namespaces[0]) + "/map-0";
    let get = |client| timed(|| drop(read(client, &path, JSON)));
    compare("Get one object", rounds, || get(&direct), || get(&through));
}

/// The time from sending a write to reading its event.
fn event(bench: &Bench, count: usize, rounds: usize) {
    let proxy = bench.proxy(count);
    let maps = config_maps(&bench.namespaces[0]);
    let open = |client: &Client, path: &str| {
        let version = version_of(&client.get(path));
        client.watch(&format!("{path}?watch=true&resourceVersion={version}"))
    };
    let (mut direct, mut through) = (open(&bench.tenant.client, &maps), open(&proxy.client, ALL));
    let write_and_see = |watch: &mut Watch| -> Duration {
        let mark = unique("mark");
        timed(|| {
            bench
                .lab
                .admin()
                .patch(&format!("{maps}/map-0"), &json!({"data": {"mark": mark}}))
                .ok();
            assert!(watch.any(|event| event["object"]["data"]["mark"] == mark.as_str()));
        })
    };
    compare(
        &format!("Write, then see the event; scope of {count}"),
        rounds,
        || write_and_see(&mut direct),
        || write_and_see(&mut through),
    );
}

fn read(client: &Client, path: &str, accept: &str) -> Reply {
    let reply = client.request("GET", path).header("accept", accept).send();
    assert_eq!(reply.status, 200, "{reply:?}");
    reply
}

fn version_of(list: &Reply) -> String {
    list.ok()["metadata"]["resourceVersion"]
        .as_str()
        .unwrap_or_default()
        .to_owned()
}
