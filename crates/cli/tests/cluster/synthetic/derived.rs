//! What a derived CRD holds, in each encoding.

use corral_testkit::{Lab, Program, objects_in, program, run};
use serde_json::{Value, json};

use super::definitions::{CRDS, DERIVE, define, elaborate, only, plain};
use super::{JSON, METADATA, METADATA_LIST, PROTOBUF, TABLE};
use crate::tenant::{Tenant, streaming};

/// Without the three members that the server adds to each schema when it publishes it.
fn as_written(mut spec: Value) -> Value {
    for version in spec["versions"].as_array_mut().unwrap() {
        let members = &mut version["schema"]["openAPIV3Schema"]["properties"];
        assert_eq!(members["metadata"], json!({"type": "object"}));
        members
            .as_object_mut()
            .unwrap()
            .retain(|name, _| !["apiVersion", "kind", "metadata"].contains(&name.as_str()));
    }
    spec
}

/// Keywords for prose, which older servers do not publish.
fn without_prose(mut spec: Value) -> Value {
    let root = "/versions/1/schema/openAPIV3Schema/properties/spec";
    for (place, keyword) in [("", "externalDocs"), ("/properties/size", "example")] {
        spec.pointer_mut(&format!("{root}{place}"))
            .unwrap()
            .as_object_mut()
            .unwrap()
            .remove(keyword);
    }
    spec
}

#[test]
fn a_derived_definition_has_the_real_ones_spec() {
    let tenant = Tenant::new(1);
    let name = define(tenant.lab, &elaborate());
    let path = format!("{CRDS}/{name}");
    assert_eq!(tenant.user.client.get(&path).status, 403);

    let real = tenant.lab.admin().get(&path).ok();
    let derived = tenant.proxy(DERIVE).client.get(&path).ok();
    assert_eq!(
        without_prose(as_written(derived["spec"].clone())),
        without_prose(real["spec"].clone())
    );
    for pointer in [
        "/kind",
        "/apiVersion",
        "/status/acceptedNames",
        "/status/storedVersions",
    ] {
        assert_eq!(derived.pointer(pointer), real.pointer(pointer));
    }
    assert_eq!(
        derived["metadata"]["annotations"],
        json!({"kube-corral/derived": "true"})
    );
    let uid = |object: &Value| object["metadata"]["uid"].clone();
    assert_ne!(uid(&derived), uid(&real));
    assert_eq!(
        uid(&derived),
        uid(&tenant.proxy(DERIVE).client.get(&path).ok())
    );
}

#[test]
fn client_go_reads_the_same_definitions_in_protobuf_as_in_json_and_no_others() {
    let lab = Lab::start();
    let tenant = Tenant::of(&lab, lab.user(), 1);
    let mut scaled = plain();
    scaled["spec"]["versions"][0]["subresources"] =
        json!({"scale": {"specReplicasPath": ".spec.n", "statusReplicasPath": ".status.n"}});
    scaled["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] = json!({"type": "object", "x-kubernetes-embedded-resource": true, "x-kubernetes-preserve-unknown-fields": true});
    let names = [scaled, elaborate()].map(|definition| define(&lab, &definition));
    let proxy = tenant.proxy(DERIVE);

    let served = proxy.client.get(CRDS).ok();
    assert_eq!(objects_in(&served), names);
    for media_type in [JSON, PROTOBUF] {
        let reply = proxy
            .client
            .request("GET", CRDS)
            .header("Accept", media_type)
            .send();
        assert_eq!(reply.header("content-type"), media_type);
        let output = run(proxy.client.command(program(Program::Crds)).arg(media_type)).success();
        let mut read: Value = serde_json::from_str(&output).unwrap();
        for way in ["list", "get", "informer"] {
            for item in read[way].as_array_mut().unwrap() {
                item.as_object_mut()
                    .unwrap()
                    .retain(|key, _| key != "kind" && key != "apiVersion");
            }
            assert_eq!(read[way], served["items"], "{way} in {media_type}");
        }
    }
}

#[test]
fn kubectl_gets_describes_and_waits_for_a_derived_definition() {
    let tenant = Tenant::new(1);
    let name = define(tenant.lab, &plain());
    let proxy = tenant.proxy(DERIVE);
    let kubectl = |args: &[&str]| proxy.client.kubectl(args).success();
    assert!(kubectl(&["get", "crds"]).contains(&name));
    assert!(kubectl(&["get", "crd", &name]).contains("CREATED AT"));
    assert!(kubectl(&["describe", "crd", &name]).contains("kube-corral/derived"));
    kubectl(&["wait", "--for=condition=Established", "crd", &name]);
    assert_eq!(kubectl(&["auth", "can-i", "watch", "crds"]).trim(), "yes");
    assert_eq!(proxy.log().matches("derived from discovery").count(), 1);
}

#[test]
fn tables_and_metadata_come_in_get_list_and_streaming_list() {
    let tenant = Tenant::new(1);
    let name = define(tenant.lab, &plain());
    let proxy = tenant.proxy(DERIVE);
    let ask = |path: &str, accept: &str| proxy.client.request("GET", path).header("Accept", accept);
    let (one, list, stream) = (
        format!("{CRDS}/{name}"),
        only(CRDS, &name),
        only(&streaming(CRDS), &name),
    );

    let metadata = proxy.client.get(&one).ok()["metadata"].take();
    let partial = json!({"kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1", "metadata": metadata});
    assert_eq!(ask(&one, METADATA).send().ok(), partial);
    assert_eq!(
        ask(&list, METADATA_LIST).send().ok()["items"],
        json!([partial])
    );
    assert_eq!(ask(&stream, METADATA).watch().change()["object"], partial);
    let in_protobuf = ask(&one, &METADATA.replace(JSON, PROTOBUF)).send().text();
    assert!(in_protobuf.contains("PartialObjectMetadata") && in_protobuf.contains(&name));
    assert!(!in_protobuf.contains("Namespaced"));

    for (include, object) in [
        ("Metadata", partial),
        ("None", Value::Null),
        ("Object", proxy.client.get(&one).ok()),
    ] {
        let rows = json!([{"cells": [name, metadata["creationTimestamp"]], "object": object}]);
        let with = |path: &str| {
            format!(
                "{path}{}includeObject={include}",
                if path == one { '?' } else { '&' }
            )
        };
        assert_eq!(ask(&with(&one), TABLE).send().ok()["rows"], rows);
        assert_eq!(ask(&with(&list), TABLE).send().ok()["rows"], rows);
        let table = ask(&with(&stream), TABLE).watch().change()["object"].take();
        assert_eq!(table["rows"], rows);
        assert_eq!(
            table["metadata"]["resourceVersion"],
            metadata["resourceVersion"]
        );
    }
}

#[test]
fn selectors_narrow_and_bad_ones_are_refused_as_the_server_refuses_them() {
    let tenant = Tenant::new(1);
    let [first, second] = [(); 2].map(|()| define(tenant.lab, &plain()));
    let proxy = tenant.proxy(DERIVE);
    let get = |query: &str| proxy.client.get(&format!("{CRDS}?{query}"));
    let others = objects_in(&get(&format!("fieldSelector=metadata.name!={first}")).ok());
    assert!(others.contains(&second) && !others.contains(&first));
    assert!(objects_in(&get("labelSelector=!app").ok()).contains(&first));
    let labelled = get("labelSelector=app");
    assert_eq!(labelled.ok()["items"], json!([]));
    assert!(labelled.header("warning").contains("no labels"));
    for bad in [
        "fieldSelector=spec.group=x",
        "fieldSelector=x",
        "labelSelector=a%20b",
        "continue=x",
    ] {
        let real = tenant.lab.admin().get(&format!("{CRDS}?{bad}"));
        assert_eq!((get(bad).status, real.status), (400, 400), "{bad}");
    }
}

#[test]
fn writes_get_the_servers_answer_and_a_kind_that_is_not_served_is_not_found() {
    let tenant = Tenant::new(1);
    let path = format!("{CRDS}/{}", define(tenant.lab, &plain()));
    let proxy = tenant.proxy(DERIVE);
    assert_eq!(
        proxy
            .client
            .get(&format!("{CRDS}/none.example.test"))
            .status,
        404
    );
    assert_eq!(proxy.client.post(CRDS, &plain()).status, 403);
    assert_eq!(proxy.client.delete(&path).status, 403);
    assert_eq!(proxy.client.get(&path).status, 200);
}

#[test]
fn a_caller_with_no_right_at_all_can_derive() {
    let tenant = Tenant::new(1);
    let name = define(tenant.lab, &plain());
    let proxy = tenant.proxy_as(&tenant.lab.user().client, DERIVE);
    assert!(objects_in(&proxy.client.get(CRDS).ok()).contains(&name));
}
