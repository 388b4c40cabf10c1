//! Watches that nobody reads fill their user's limit, and not the gateway's memory.

use corral_testkit::{Gateway, Watch, eventually_eq, memory_mib, metric, object_key};
use serde_json::json;

use super::{limits::assert_limited, lists_maps, start, start_at};
use crate::large_lists::fill;
use crate::tenant::{ALL_MAPS, Tenant, from_now, maps, streaming, version};

const WATCHES: usize = 100;
const OBJECT_BYTES: usize = 800_000;
const LIMIT_MIB: usize = 8;
/// Less than one object for each watch.
const MOST_GROWTH_MIB: usize = 60;

fn peak_mib(gateway: &Gateway) -> usize {
    memory_mib(gateway.process.id(), "VmHWM").unwrap() as usize
}

struct Stage {
    tenant: Tenant<'static>,
    gateway: Gateway,
    idle_mib: usize,
}

impl Stage {
    fn new(key: &str) -> Self {
        Self::with(key, LIMIT_MIB, &[])
    }

    fn with(key: &str, mib: usize, args: &[&str]) -> Self {
        let tenant = Tenant::new(2);
        let config = json!({"limits": {key: mib}});
        let gateway = start_at(tenant.lab, tenant.lab.endpoint(), config, args);
        lists_maps(&gateway.client(&tenant.user), &[]);
        let idle_mib = peak_mib(&gateway);
        Self {
            tenant,
            gateway,
            idle_mib,
        }
    }

    /// They share a connection, whose window is soon full.
    fn open(&self, path: &str) -> Vec<Watch> {
        let client = self.gateway.client(&self.tenant.user).http2();
        Vec::from_iter((0..WATCHES).map(|_| client.watch(path)))
    }

    fn gauge(&self, name: &str) -> usize {
        metric(&self.gateway.health, name).unwrap() as usize
    }

    #[track_caller]
    fn assert_small(&self) {
        let growth = peak_mib(&self.gateway) - self.idle_mib;
        assert!(growth < MOST_GROWTH_MIB, "it grew by {growth} MiB");
    }
}

#[test]
fn merged_watches_hang_up_on_the_server_while_others_are_served() {
    for key in ["streamMiB", "totalStreamMiB"] {
        let (stage, other) = (Stage::new(key), Tenant::new(2));
        let client = stage.gateway.client(&stage.tenant.user);
        let _unread = stage.open(&from_now(&client, ALL_MAPS));
        fill(&stage.tenant, 0, 6, OBJECT_BYTES);
        let few = || stage.gauge("upstream_watches") <= WATCHES + 10;
        eventually_eq("hang-ups", few, true);
        let (keys, client) = (
            other.write_everywhere("a"),
            stage.gateway.client(&other.user),
        );
        lists_maps(&client, &keys);
        let mut watch = client.watch(&from_now(&client, ALL_MAPS));
        other.write(1, "b");
        assert_eq!(object_key(&watch.change()["object"]), other.key(1, "b"));
        stage.assert_small();
    }
}

#[test]
fn a_watch_that_falls_behind_loses_no_event() {
    let stage = Stage::with("streamMiB", 3, &[]);
    let client = stage.gateway.client(&stage.tenant.user).http2();
    let path = from_now(&client, ALL_MAPS);
    fill(&stage.tenant, 0, 24, OBJECT_BYTES);
    let mut watch = client.watch(&path);
    let hung_up = || stage.gauge("upstream_reconnects_total") > 0;
    eventually_eq("a hang-up", hung_up, true);
    let objects = Vec::from_iter((0..24).map(|_| watch.change()["object"].take()));
    assert!(objects.is_sorted_by_key(|object| version(object).parse::<u64>().unwrap()));
    let mut seen = Vec::from_iter(objects.iter().map(object_key));
    seen.sort();
    let written = (0..24).map(|n| stage.tenant.key(0, &format!("map-{n:03}")));
    assert_eq!(seen, Vec::from_iter(written));
}

#[test]
fn the_first_events_of_a_watch_count_too() {
    let stage = Stage::new("streamMiB");
    fill(&stage.tenant, 0, 2, OBJECT_BYTES);
    let _unread = stage.open(&streaming(ALL_MAPS));
    let client = stage.gateway.client(&stage.tenant.user);
    let refusal = client.watch(&streaming(ALL_MAPS)).change()["object"].take();
    assert_eq!(refusal["code"], 429, "{:.200}", refusal.to_string());
    assert!(refusal["message"].to_string().contains("streamMiB"));
    stage.assert_small();
}

#[test]
fn watches_that_pass_through_are_broken_off_and_new_ones_refused() {
    let stage = Stage::with("streamMiB", LIMIT_MIB, &["--log-level=debug"]);
    let client = stage.gateway.client(&stage.tenant.user);
    let own = maps(&stage.tenant.namespaces[0]);
    let unread = stage.open(&from_now(&client, &own));
    fill(&stage.tenant, 0, 2, OBJECT_BYTES);
    // Each counts for at least its window, a quarter of a MiB.
    let broken = || stage.gateway.process.stderr().matches("broken off").count();
    let enough = || broken() >= WATCHES - 4 * LIMIT_MIB;
    eventually_eq("watches to be broken off", enough, true);
    stage.gateway.configure(json!({"limits": {"streamMiB": 1}}));
    let watch = from_now(&client, &own) + "&timeoutSeconds=1";
    eventually_eq("the lower limit", || client.get(&watch).status, 429);
    assert_limited(&client, &watch, "streamMiB");
    drop(unread);
    eventually_eq("room", || client.get(&watch).status, 200);
}

#[test]
fn the_last_bytes_of_an_answer_count_until_they_are_sent() {
    let tenant = Tenant::new(1);
    fill(&tenant, 0, 1, OBJECT_BYTES);
    for (key, limit) in [("requests", 5), ("listMiB", 5)] {
        let gateway = start(tenant.lab, json!({"limits": {key: limit}}));
        let client = gateway.client(&tenant.user).http2();
        let (other, mut unread) = (gateway.client(&tenant.user), Vec::new());
        // The connection's window takes the first few whole.
        while other.get(ALL_MAPS).status == 200 {
            assert!(unread.len() < 20, "{key} counts no unread answer");
            unread.push(client.watch(ALL_MAPS));
        }
        assert_limited(&other, ALL_MAPS, key);
    }
}

#[test]
fn a_websocket_keeps_nothing_of_a_large_event_that_it_has_sent() {
    let stage = Stage::new("streamMiB");
    fill(&stage.tenant, 0, 1, OBJECT_BYTES);
    let client = stage.gateway.client(&stage.tenant.user);
    let _open = Vec::from_iter((0..WATCHES).map(|_| {
        let mut socket = client.websocket(&format!("{ALL_MAPS}?watch=1"), "application/json");
        assert!(socket.message().0.len() > OBJECT_BYTES);
        socket
    }));
    stage.assert_small();
}
