//! Merged watches lose and repeat nothing, or say 410; in every encoding and over WebSocket.

use corral_testkit::{Proxy, eventually, object_key};
use serde_json::{Value, json};

use crate::encodings::{ACCEPTS, JSON, PROTOBUF, initial_events, next_events, open, summary};
use crate::tenant::{
    ALL_MAPS, BINARY, Tenant, assert_gone, from_now, maps, streaming, version, watch_from,
};

fn sorted(mut events: Vec<String>) -> Vec<String> {
    events.sort();
    events
}

#[test]
fn a_watch_from_one_objects_version_gets_exactly_what_came_after() {
    let tenant = Tenant::new(2);
    let proxy = tenant.proxy(&[]);
    tenant.write(1, "before");
    let from = tenant.write(0, "from");
    let added: Vec<_> = tenant
        .write_everywhere("later")
        .iter()
        .map(|key| format!("ADDED {key}"))
        .collect();
    let mut watch = proxy.client.watch(&watch_from(ALL_MAPS, &from));
    assert_eq!(sorted(next_events(&mut watch, 2)), added);
    tenant.write_in(&tenant.outside, "unseen");
    tenant.write(0, "last");
    assert_eq!(
        next_events(&mut watch, 1),
        [format!("ADDED {}", tenant.key(0, "last"))]
    );
}

/// The proxy that sent `overtakes` knew that `late` was still to come. Its successor cannot.
#[test]
fn after_a_restart_a_version_handed_out_before_is_410_and_a_new_list_works() {
    let tenant = Tenant::new(2);
    let (mut proxy, front) = tenant.proxy_behind_front(&[]);
    let mut watch = proxy.client.watch(&from_now(&proxy.client, ALL_MAPS));
    front.hold(&tenant.namespaces[0]);
    tenant.write(0, "late");
    tenant.write(1, "overtakes");
    let last = version(&watch.change()["object"]);
    proxy.kill();
    front.heal();
    proxy.restart();
    assert_gone(&proxy.client.watch(&watch_from(ALL_MAPS, &last)).change());

    let mut watch = proxy.client.watch(&from_now(&proxy.client, ALL_MAPS));
    tenant.write(0, "new");
    assert_eq!(object_key(&watch.change()["object"]), tenant.key(0, "new"));
}

#[test]
fn a_resume_past_an_event_that_never_arrived_gets_it_or_410() {
    let tenant = Tenant::new(2);
    let (proxy, front) = tenant.proxy_behind_front(&[]);
    let mut watch = proxy.client.watch(&from_now(&proxy.client, ALL_MAPS));
    front.hold(&tenant.namespaces[0]);
    tenant.write(0, "late");
    let last = tenant.write(1, "overtakes");
    assert_eq!(version(&watch.change()["object"]), last);
    drop(watch);
    front.heal();
    let mut resumed = proxy.client.watch(&watch_from(ALL_MAPS, &last));
    tenant.write(0, "sentinel");
    let event = resumed.change();
    if object_key(&event["object"]) != tenant.key(0, "late") {
        assert_gone(&event);
    }
}

#[test]
fn a_streaming_list_of_many_one_or_no_namespaces_has_exactly_one_end_bookmark() {
    let tenant = Tenant::new(3);
    let keys = tenant.write_everywhere("map");
    let stream = format!("{}&timeoutSeconds=3", streaming(ALL_MAPS));
    tenant
        .lab
        .grant_cluster(&tenant.user, &tenant.lab.reader_role(&["namespaces"]));
    for (scope, keys) in [
        (tenant.scope(), &keys[..]),
        (tenant.namespaces[0].clone(), &keys[..1]),
        ("matches-nothing-*".into(), &[]),
    ] {
        let proxy = Proxy::start(BINARY, &tenant.user.client, &["--namespaces", &scope]);
        for mut watch in ACCEPTS.map(|accept| open(&proxy.client, &stream, accept)) {
            let start: Vec<_> = (0..=keys.len())
                .map(|_| summary(&watch.frame().unwrap()))
                .collect();
            assert_eq!(
                start,
                initial_events(keys),
                "{scope} as {}",
                watch.content_type()
            );
            assert_eq!(next_events(&mut watch, 1), [""; 0], "{scope}");
            assert!(!watch.was_cut());
        }
    }
}

#[test]
fn events_are_the_servers_own_bytes_in_every_encoding() {
    let tenant = Tenant::new(2);
    let proxy = tenant.proxy(&[]);
    let name = corral_testkit::unique("only");
    // By label: on 1.31 the server's own cluster-wide watch of one name sends no existing object.
    let select = format!("&labelSelector={name}");
    let write = |index: usize| {
        let (admin, maps) = (tenant.lab.admin(), maps(&tenant.namespaces[index]));
        let metadata = json!({"name": name, "labels": {&name: corral_testkit::unique("at")}});
        let object = json!({"metadata": metadata});
        if admin.post(&maps, &object).status == 409 {
            admin.patch(&format!("{maps}/{name}"), &object).ok();
        }
    };
    write(0);
    // From no version, so the first event is one that the proxy makes from a list.
    let path = format!("{ALL_MAPS}?watch=true{select}");
    let accepts = ACCEPTS
        .into_iter()
        .filter(|accept| !accept.contains("Table"));
    let mut pairs: Vec<_> = accepts
        .map(|accept| {
            (
                open(&proxy.client, &path, accept),
                open(tenant.lab.admin(), &path, accept),
            )
        })
        .collect();
    let mut compare = || {
        for (ours, theirs) in &mut pairs {
            assert_eq!(ours.content_type(), theirs.content_type());
            assert_eq!(ours.frame().unwrap(), theirs.frame().unwrap());
        }
    };
    compare();
    for index in [1, 0] {
        tenant.write(index, "not-selected");
        write(index);
        compare();
    }
    tenant
        .lab
        .admin()
        .delete(&format!("{}/{name}", maps(&tenant.namespaces[1])))
        .ok();
    compare();
}

#[test]
fn table_watches_start_with_columns_and_honour_include_object() {
    let tenant = Tenant::new(2);
    let proxy = tenant.proxy(&[]);
    tenant.write(1, "map");
    for (include, kind) in [
        ("None", Value::Null),
        ("Metadata", json!("PartialObjectMetadata")),
        ("Object", json!("ConfigMap")),
    ] {
        let mut watch = open(
            &proxy.client,
            &format!("{ALL_MAPS}?watch=true&includeObject={include}"),
            ACCEPTS[1],
        );
        let listed = watch.change();
        assert_eq!(
            listed["object"]["columnDefinitions"][0]["name"], "Name",
            "{listed}"
        );
        let written = tenant.write(1, "map");
        let live = watch.change();
        assert_eq!(version(&live["object"]), written);
        for event in [listed, live] {
            let row = &event["object"]["rows"][0];
            assert_eq!(
                (&row["cells"][0], &row["object"]["kind"]),
                (&json!("map"), &kind),
                "{event}"
            );
        }
    }
}

#[test]
fn websocket_watches_send_one_message_an_event() {
    let tenant = Tenant::new(2);
    let proxy = tenant.proxy(&[]);
    for (accept, name) in [(JSON, "as-json"), (PROTOBUF, "as-protobuf")] {
        let mut socket = proxy
            .client
            .websocket(&from_now(&proxy.client, ALL_MAPS), accept);
        for index in [1, 0] {
            tenant.write(index, name);
            let (message, binary) = socket.message();
            assert_eq!(
                summary(&message),
                format!("ADDED {}", tenant.key(index, name))
            );
            assert_eq!(binary, accept == PROTOBUF);
        }
        // Existing objects are ready together, and still each gets a message.
        let path = format!("{ALL_MAPS}?watch=true&fieldSelector=metadata.name%3D{name}");
        let mut socket = proxy.client.websocket(&path, accept);
        for index in [1, 0] {
            let expected = format!("ADDED {}", tenant.key(index, name));
            assert_eq!(summary(&socket.message().0), expected);
        }
    }
}

#[test]
fn every_spelling_of_a_cluster_wide_watch_is_merged() {
    let tenant = Tenant::new(2);
    let keys = tenant.write_everywhere("map");
    let proxy = tenant.proxy(&[]);
    for path in [
        "/api/v1/watch/configmaps",
        "/api/v1/configmaps?watch=",
        "/api/v1/configmaps/?watch=no",
        "/api/v1/configmaps?watch=1&resourceVersion=0",
    ] {
        let mut watch = proxy.client.http2().watch(path);
        assert_eq!(
            next_events(&mut watch, 2),
            initial_events(&keys)[..2],
            "{path}"
        );
    }
}

#[test]
fn a_watch_ends_cleanly_at_its_deadline_with_no_bookmark_unless_asked() {
    let tenant = Tenant::new(2);
    let proxy = tenant.proxy(&[]);
    let mut watch = proxy.client.watch(&format!(
        "{}&timeoutSeconds=4",
        from_now(&proxy.client, ALL_MAPS)
    ));
    tenant.write_in(&tenant.outside, "moves-the-version");
    assert_eq!(watch.next(), None);
    assert!(!watch.was_cut());
}

#[test]
fn an_upstream_410_reaches_the_client_as_an_error_event() {
    let tenant = Tenant::new(2);
    let (proxy, front) = tenant.proxy_behind_front(&[]);
    let mut watch = proxy.client.watch(&from_now(&proxy.client, ALL_MAPS));
    let lagging = maps(&tenant.namespaces[1]);
    eventually("the upstream watch", || {
        front
            .seen(&lagging)
            .into_iter()
            .find(|seen| seen.is_watch())
    });
    front.fail(&lagging, 410);
    front.cut();
    assert_gone(&watch.change());
    assert_eq!(watch.next(), None);
}

#[test]
fn a_namespace_whose_watch_keeps_ending_at_once_ends_the_clients_watch() {
    let tenant = Tenant::new(2);
    let (proxy, front) = tenant.proxy_behind_front(&[]);
    let mut watch = proxy.client.watch(&from_now(&proxy.client, ALL_MAPS));
    front.fail(&tenant.namespaces[1], 200);
    front.cut();
    assert_eq!(watch.frame(), None);
    assert!(!watch.was_cut());
}
