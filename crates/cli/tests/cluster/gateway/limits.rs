//! A user who reaches a limit gets 429, and nobody else notices.

use corral_testkit::{Client, Watch, eventually_eq};
use serde_json::json;

use super::{lists_maps, start};
use crate::tenant::{ALL_MAPS, Tenant, maps};

#[track_caller]
fn assert_limited(client: &Client, path: &str, key: &str) {
    let reply = client.get(path);
    assert_eq!(
        (reply.status, &reply.json()["code"]),
        (429, &json!(429)),
        "{reply:?}"
    );
    assert!(
        reply.text().contains(key) && reply.header("retry-after") == "1",
        "{reply:?}"
    );
}

#[test]
fn each_limit_holds_one_user_back_until_they_let_go() {
    let (greedy, modest) = (Tenant::new(3), Tenant::new(1));
    let keys = modest.write_everywhere("map");
    let own = format!("{}?watch=1", maps(&greedy.namespaces[0]));
    let merged = |n: usize| format!("{ALL_MAPS}?watch=1&labelSelector=k{n}");
    // An open ledger counts for all that it may grow to, which is just over a quarter of a MiB.
    for (key, limit, paths) in [
        ("streams", 2, vec![own.clone(), merged(0)]),
        ("fanOut", 8, vec![merged(0), merged(1)]),
        ("ledgerMiB", 1, Vec::from_iter((0..4).map(merged))),
    ] {
        let gateway = start(greedy.lab, json!({"limits": {key: limit}}));
        let client = gateway.client(&greedy.user);
        let open: Vec<Watch> = paths.iter().map(|path| client.watch(path)).collect();
        assert_limited(&client, &merged(9), key);
        client.get(&maps(&greedy.namespaces[0])).ok();
        lists_maps(&gateway.client(&modest.user), &keys);
        drop(open);
        eventually_eq("room", || client.get(ALL_MAPS).status, 200);
    }
}

#[test]
fn a_websocket_counts_as_a_stream_for_as_long_as_it_is_open() {
    let tenant = Tenant::new(1);
    let gateway = start(tenant.lab, json!({"limits": {"streams": 2}}));
    let client = gateway.client(&tenant.user);
    let open = [ALL_MAPS.to_owned(), maps(&tenant.namespaces[0])]
        .map(|path| client.websocket(&format!("{path}?watch=1"), "application/json"));
    assert_limited(&client, ALL_MAPS, "streams");
    drop(open);
    eventually_eq("room", || client.get(ALL_MAPS).status, 200);
}

#[test]
fn views_of_ever_new_names_are_forgotten_rather_than_refused() {
    let tenant = Tenant::new(1);
    let gateway = start(tenant.lab, json!({"limits": {"ledgerMiB": 1}}));
    let client = gateway.client(&tenant.user);
    for n in 0..50 {
        client
            .get(&format!("{ALL_MAPS}?fieldSelector=metadata.name%3Dn{n}"))
            .ok();
    }
}
