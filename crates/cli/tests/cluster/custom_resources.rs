//! Watches of custom resources, whose definitions can differ from the usual and can go away.

use corral_testkit::{eventually_eq, objects_in, unique};
use serde_json::json;

use crate::encodings::next_events;
use crate::tenant::{Tenant, streaming};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

#[test]
fn a_streaming_list_has_the_definitions_kind_and_ends_with_its_deletion() {
    let tenant = Tenant::new(2);
    let (admin, group) = (tenant.lab.admin(), format!("{}.example.com", unique("own")));
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let crd = json!({"metadata": {"name": format!("sheep.{group}")}, "spec": {
        "group": group,
        "scope": "Namespaced",
        "names": {"plural": "sheep", "kind": "Lamb", "listKind": "Flock"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    }});
    admin.post(CRDS, &crd).ok();
    let root = format!("/apis/{group}/v1");
    let all = format!("{root}/sheep");
    for path in [&root, &all] {
        eventually_eq("sheep", || admin.get(path).status, 200);
    }
    tenant.grant_everywhere(&tenant.lab.reader_role(&[&format!("sheep.{group}")]));
    let proxy = tenant.proxy(&[]);
    let mut watch = proxy.client.watch(&streaming(&all));
    let end = watch.next().unwrap();
    assert_eq!([&end["type"], &end["object"]["kind"]], ["BOOKMARK", "Lamb"]);

    let lamb =
        json!({"apiVersion": format!("{group}/v1"), "kind": "Lamb", "metadata": {"name": "l"}});
    let path = format!("{root}/namespaces/{}/sheep", tenant.namespaces[1]);
    admin.post(&path, &lamb).ok();
    let key = tenant.key(1, "l");
    assert_eq!(next_events(&mut watch, 1), [format!("ADDED {key}")]);
    admin.delete(&format!("{CRDS}/sheep.{group}")).ok();
    watch.by_ref().for_each(drop);
    assert!(!watch.was_cut());
    eventually_eq("the server's 404", || proxy.client.get(&all).status, 404);
}

#[test]
fn a_definition_that_comes_back_with_another_scope_is_served_as_that() {
    let tenant = Tenant::new(1);
    let (admin, group) = (tenant.lab.admin(), format!("{}.example.com", unique("own")));
    let (root, name) = (format!("/apis/{group}/v1"), format!("sheep.{group}"));
    (tenant.lab).grant_cluster(&tenant.user, &tenant.lab.reader_role(&[&name]));
    let proxy = tenant.proxy(&[]);
    let both = [&tenant.namespaces[0], &tenant.outside].map(|n| format!("/namespaces/{n}"));
    for (scope, homes, expected) in [
        ("Namespaced", &both[..], tenant.key(0, "l")),
        ("Cluster", &[String::new()], "l".into()),
        ("Namespaced", &both[..], tenant.key(0, "l")),
    ] {
        let schema = json!({"openAPIV3Schema": {"type": "object"}});
        let crd = json!({"metadata": {"name": name}, "spec": {
            "group": group,
            "scope": scope,
            "names": {"plural": "sheep", "kind": "Lamb"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        }});
        admin.post(CRDS, &crd).ok();
        eventually_eq("discovery", || admin.get(&root).status, 200);
        let lamb =
            json!({"apiVersion": format!("{group}/v1"), "kind": "Lamb", "metadata": {"name": "l"}});
        for home in homes {
            let create = || admin.post(&format!("{root}{home}/sheep"), &lamb).status;
            eventually_eq("a lamb", create, 201);
        }
        let list = proxy.client.get(&format!("{root}/sheep")).ok();
        assert_eq!(objects_in(&list), [expected], "{scope}");
        admin.delete(&format!("{CRDS}/{name}")).ok();
        for gone in [&format!("{CRDS}/{name}"), &root] {
            eventually_eq("the deletion", || admin.get(gone).status, 404);
        }
    }
}
