//! What is not merged passes through unchanged, and streams.

mod on_node;

use serde_json::json;

use crate::encodings::{JSON, PROTOBUF};
use crate::tenant::{Tenant, from_now, maps};

#[test]
fn discovery_reads_and_refusals_are_the_servers_own() {
    let tenant = Tenant::new(1);
    tenant.write(0, "map");
    let proxy = tenant.proxy(&[]);
    let ours = maps(&tenant.namespaces[0]);
    let paths = [
        "/version".into(),
        "/api/v1".into(),
        "/openapi/v3/apis/apps/v1".into(),
        "/api/v1/nodes/none".into(),
        format!("{ours}/map"),
        format!("{ours}/absent"),
        format!("{}/theirs", maps(&tenant.outside)),
    ];
    for client in [proxy.client.clone(), proxy.client.http2()] {
        for (path, accept) in paths
            .iter()
            .map(|path| (path, JSON))
            .chain([(&paths[4], PROTOBUF), (&paths[4], "application/yaml")])
        {
            let [through, direct] = [&client, &tenant.user.client]
                .map(|client| client.request("GET", path).header("accept", accept).send());
            assert_eq!(through.status, direct.status, "{through:?}");
            assert_eq!(
                through.header("content-type"),
                direct.header("content-type")
            );
            assert!(through.body == direct.body, "{through:?}\n{direct:?}");
        }
    }
}

#[test]
fn writes_and_namespaced_watches_pass_through() {
    let tenant = Tenant::new(1);
    let proxy = tenant.proxy(&[]);
    let path = maps(&tenant.namespaces[0]);
    for client in [proxy.client.clone(), proxy.client.http2()] {
        let mut watch = client.watch(&from_now(&client, &path));
        let large =
            json!({"metadata": {"name": "large"}, "data": {"text": "x".repeat(900_000)}, "odd": 1});
        let created = client.post(&path, &large);
        assert_eq!(
            (created.status, &created.json()["data"]),
            (201, &large["data"])
        );
        assert!(
            created.header("warning").contains("odd"),
            "{:?}",
            created.headers
        );
        client
            .patch(
                &format!("{path}/large"),
                &json!({"data": {"text": "small"}}),
            )
            .ok();
        client.delete(&format!("{path}/large")).ok();
        assert_eq!(
            [(); 3].map(|()| watch.change()["type"].take()),
            ["ADDED", "MODIFIED", "DELETED"]
        );
        assert_eq!(client.post(&maps(&tenant.outside), &large).status, 403);
    }
}
