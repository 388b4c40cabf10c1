//! A version from an earlier process never resumes a watch, whether that is merged or passes through.

use corral_testkit::{Client, Gateway, Lab, Seen, object_key, objects_in, unique};
use serde_json::json;

use crate::gateway;
use crate::tenant::{
    ALL_MAPS, BINARY, Tenant, assert_gone, from_now, streaming, version, watch_from,
};

/// Lists as client-go does after a 410, and checks that a watch can follow that list.
#[track_caller]
fn assert_recovers(tenant: &Tenant, client: &Client, last: &str) -> Vec<String> {
    let list = client
        .get(&format!("{ALL_MAPS}?resourceVersion={last}"))
        .ok();
    let mut watch = client.watch(&watch_from(ALL_MAPS, &version(&list)));
    let name = unique("sentinel");
    tenant.write(0, &name);
    let sentinel = |event: &serde_json::Value| {
        assert_ne!(event["type"], "ERROR", "{event}");
        object_key(&event["object"]) == tenant.key(0, &name)
    };
    assert!(watch.any(|event| sentinel(&event)));
    objects_in(&list)
}

#[test]
fn a_proxy_with_an_empty_state_folder_refuses_its_predecessors_version() {
    let tenant = Tenant::new(2);
    let (proxy, front) = tenant.proxy_behind_front(&[]);
    let mut watch = proxy.client.watch(&from_now(&proxy.client, ALL_MAPS));
    front.hold(&tenant.namespaces[0]);
    tenant.write(0, "late");
    tenant.write(1, "overtakes");
    let last = version(&watch.change()["object"]);
    drop(proxy);

    for lists_first in [false, true] {
        let successor = tenant.proxy(&[]);
        if lists_first {
            tenant.write_in(&tenant.outside, "moves-the-revision");
            successor
                .client
                .get(&format!("{ALL_MAPS}?resourceVersion=0"))
                .ok();
        }
        assert_gone(
            &successor
                .client
                .watch(&watch_from(ALL_MAPS, &last))
                .change(),
        );
        let listed = assert_recovers(&tenant, &successor.client, &last);
        assert!(listed.contains(&tenant.key(0, "late")));
    }
}

/// A list that waited for the store to move would ask for it again and again.
#[test]
fn a_first_list_asks_once_and_a_watch_can_follow_it() {
    let lab = Lab::start();
    let tenant = Tenant::of(&lab, lab.user(), 1);
    for query in ["", "resourceVersion=0"] {
        let (proxy, front) = tenant.proxy_behind_front(&[]);
        let from = version(&proxy.client.get(&format!("{ALL_MAPS}?{query}")).ok());
        let mut watch = proxy.client.watch(&watch_from(ALL_MAPS, &from));
        let written = tenant.write(0, "after");
        assert_eq!(version(&watch.change()["object"]), written);
        let seen = front.seen("configmaps");
        assert_eq!(
            Vec::from_iter(seen.iter().map(Seen::is_watch)),
            [false, true]
        );
    }
}

#[test]
fn a_proxy_that_now_passes_a_resource_through_refuses_a_version_of_its_view() {
    let tenant = Tenant::new(1);
    tenant.lab.grant_cluster(&tenant.user, "view");
    let mut proxy = tenant.proxy(&[]);
    let last = version(&proxy.client.get(ALL_MAPS).ok());
    let mut command = tenant.user.client.command(BINARY);
    command
        .args(proxy.command().get_args())
        .arg("--skip-resources=configmaps");
    proxy.restart_as(&command);
    for proxy in [proxy, tenant.proxy(&["--skip-resources=configmaps"])] {
        assert_gone(&proxy.client.watch(&watch_from(ALL_MAPS, &last)).change());
        let listed = assert_recovers(&tenant, &proxy.client, &last);
        assert!(listed.contains(&format!("{}/theirs", tenant.outside)));
    }
}

#[test]
fn a_watch_can_follow_every_first_read_that_passes_through() {
    let lab = Lab::start();
    let tenant = Tenant::of(&lab, lab.user(), 1);
    lab.grant_cluster(&tenant.user, "view");
    let firsts: [fn(&Client) -> String; 3] = [
        |client| version(&client.get(ALL_MAPS).ok()),
        |client| {
            version(
                &client
                    .get(&format!("{ALL_MAPS}?resourceVersion=0&limit=1"))
                    .ok(),
            )
        },
        |client| {
            let mut events = client.watch(&format!("{}&resourceVersion=0", streaming(ALL_MAPS)));
            version(&events.find(|event| event["type"] != "ADDED").unwrap()["object"])
        },
    ];
    // Older servers have streaming lists turned off.
    let count = if corral_testkit::kubernetes_minor() >= 34 {
        3
    } else {
        2
    };
    for first in &firsts[..count] {
        let proxy = tenant.proxy(&["--skip-resources=configmaps"]);
        let mut watch = proxy
            .client
            .watch(&watch_from(ALL_MAPS, &first(&proxy.client)));
        let written = tenant.write(0, "after");
        assert!(watch.any(|event| {
            assert_ne!(event["type"], "ERROR", "{event}");
            event["object"]["metadata"]["resourceVersion"] == *written
        }));
    }
}

#[test]
fn a_gateway_that_restarts_without_a_rule_refuses_a_version_of_that_rule() {
    let (tenant, lab) = (Tenant::new(1), Lab::shared());
    lab.grant_cluster(&tenant.user, "view");
    let config = |name: &str| {
        let subjects = json!([{"kind": "User", "name": name}]);
        json!({"rules": [{"subjects": subjects, "namespaces": tenant.namespaces}]})
    };
    let mut gateway: Gateway = gateway::start(lab, config(&tenant.user.name));
    let client = gateway.client(&tenant.user);
    let last = version(&client.get(ALL_MAPS).ok());
    gateway.configure(config("somebody-else"));
    gateway.restart();
    assert_gone(&client.watch(&watch_from(ALL_MAPS, &last)).change());
    let listed = assert_recovers(&tenant, &client, &last);
    assert!(listed.contains(&format!("{}/theirs", tenant.outside)));
}
