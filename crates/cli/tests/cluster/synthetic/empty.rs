//! `empty`: what the server would say of a resource with no objects.

use serde_json::json;

use super::{JSON, METADATA, METADATA_LIST, PROTOBUF, TABLE};
use crate::tenant::{Tenant, assert_gone, from_now, streaming, version, watch_from};

/// Every cluster has some.
const CLASSES: &str = "/apis/scheduling.k8s.io/v1/priorityclasses";
const EMPTY: &[&str] = &["--cluster-resource=priorityclasses.scheduling.k8s.io=empty"];

#[test]
fn an_empty_list_has_the_type_that_the_server_gives_it() {
    let tenant = Tenant::new(1);
    let proxy = tenant.proxy(EMPTY);
    for accept in [JSON, METADATA_LIST, TABLE] {
        let [real, made] = [tenant.lab.admin(), &proxy.client].map(|client| {
            client
                .request("GET", CLASSES)
                .header("Accept", accept)
                .send()
                .ok()
        });
        assert_eq!(
            (&made["kind"], &made["apiVersion"]),
            (&real["kind"], &real["apiVersion"])
        );
        let items = if accept == TABLE { "rows" } else { "items" };
        assert_ne!(real[items], json!([]));
        assert_eq!(made[items], json!([]));
    }
    assert_eq!(
        proxy.client.kubectl(&["get", "priorityclasses"]).success(),
        ""
    );
    assert_eq!(proxy.log().matches("there is no PriorityClass").count(), 1);
}

#[test]
fn an_empty_list_in_protobuf_is_the_servers_but_for_its_version() {
    let tenant = Tenant::new(1);
    let proxy = tenant.proxy(EMPTY);
    let path = format!("{CLASSES}?labelSelector=nothing-has-this");
    for accept in [PROTOBUF, &METADATA_LIST.replace(JSON, PROTOBUF)] {
        let [real, made] = [tenant.lab.admin(), &proxy.client]
            .map(|client| client.request("GET", &path).header("Accept", accept).send());
        assert_eq!(made.header("content-type"), real.header("content-type"));
        // The envelope's type ends with the kind; then come the list, at version 1, and the tail.
        let typed = real.text().find("List").unwrap() + "List".len();
        let list = b"\x12\x09\x0a\x07\x0a\x00\x12\x011\x1a\x00\x1a\x00\x22\x00";
        assert_eq!(made.body, [&real.body[..typed], list].concat());
    }
}

#[test]
fn an_empty_streaming_list_is_only_its_end_bookmark() {
    let tenant = Tenant::new(1);
    let proxy = tenant.proxy(EMPTY);
    let path = format!("{}&timeoutSeconds=1", streaming(CLASSES));
    for accept in [JSON, METADATA, TABLE, PROTOBUF] {
        let mut watch = proxy
            .client
            .request("GET", &path)
            .header("Accept", accept)
            .watch();
        let frame = String::from_utf8_lossy(&watch.frame().unwrap()).into_owned();
        assert!(
            frame.contains("BOOKMARK") && frame.contains("k8s.io/initial-events-end"),
            "{frame}"
        );
        assert_eq!((watch.frame(), watch.was_cut()), (None, false));
    }
}

#[test]
fn an_empty_watch_resumes_only_from_its_own_version_even_after_a_restart() {
    let tenant = Tenant::new(1);
    let mut proxy = tenant.proxy(EMPTY);
    let resume = format!("{}&timeoutSeconds=1", from_now(&proxy.client, CLASSES));
    proxy.restart();
    assert_eq!(proxy.client.watch(&resume).next(), None);
    let real = version(&tenant.lab.admin().get(CLASSES).ok());
    assert_gone(&proxy.client.watch(&watch_from(CLASSES, &real)).change());
}

#[test]
fn a_get_is_never_an_invented_404() {
    let proxy = Tenant::new(1).proxy(EMPTY);
    assert_eq!(
        proxy
            .client
            .get(&format!("{CLASSES}/system-node-critical"))
            .status,
        403
    );
}
