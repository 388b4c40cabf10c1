//! A merged read takes its options and its `Accept` header as the server takes them.

use corral_testkit::Client;

use crate::encodings::{PROTOBUF, page};
use crate::tenant::{ALL_MAPS, Tenant, maps, streaming};

#[test]
fn options_are_refused_where_the_server_refuses_them() {
    let tenant = Tenant::new(2);
    let proxy = tenant.proxy(&[]);
    let direct = maps(&tenant.namespaces[0]);
    for (query, code) in [
        ("limit=", 400),
        ("limit=-1&limit=x", 200),
        ("limit=1;x", 200),
        ("timeoutSeconds=soon", 400),
        ("timeoutSeconds=soon&watch=1", 400),
        ("resourceVersionMatch=Exact", 422),
        ("resourceVersion=0&resourceVersionMatch=exact", 422),
        ("sendInitialEvents=false", 422),
        ("sendInitialEvents=false&watch=1", 422),
        ("labelSelector=a+in+()", 200),
        ("labelSelector=a,", 400),
        ("fieldSelector=a=b", 400),
    ] {
        let ask = |client: &Client, path| client.get(&format!("{path}?{query}")).status;
        let codes = [
            ask(&tenant.user.client, direct.as_str()),
            ask(&proxy.client, ALL_MAPS),
        ];
        assert_eq!(codes, [code; 2], "{query}");
    }
}

#[test]
fn media_ranges_are_chosen_as_the_server_chooses_them() {
    let tenant = Tenant::new(2);
    let proxy = tenant.proxy(&[]);
    let direct = maps(&tenant.namespaces[0]);
    let table = "application/json;as=Table;g=meta.k8s.io;v=v1";
    for (accept, kind) in [
        ("text/html,*/*;q=.2".to_owned(), "ConfigMapList"),
        (format!("application/json;v=v1,{table}"), "Table"),
        (format!("application/json;stream=x,{table}"), "Table"),
        (table.replace("as=", "as=Other;as="), "Table"),
    ] {
        for (client, path) in [(&tenant.user.client, &*direct), (&proxy.client, ALL_MAPS)] {
            let reply = client.request("GET", path).header("accept", &accept).send();
            assert_eq!(reply.ok()["kind"], kind, "{path} as {accept}");
        }
    }
}

#[test]
fn the_one_list_with_other_field_numbers_is_served_in_json() {
    let tenant = Tenant::new(2);
    let keys = tenant.write_everywhere("a");
    let proxy = tenant.proxy(&[]);
    let accept = format!("{PROTOBUF};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1beta1");
    let request = proxy.client.request("GET", ALL_MAPS);
    let reply = request.header("accept", &accept).send();
    assert_eq!(reply.ok()["apiVersion"], "meta.k8s.io/v1beta1");
    assert_eq!(page(&reply.body).keys, keys);
}

/// Without that cause, a reflector asks for the same version for ever.
#[test]
fn a_version_from_the_future_is_refused_with_the_cause_that_makes_a_reflector_start_afresh() {
    let tenant = Tenant::new(2);
    let proxy = tenant.proxy(&[]);
    for path in [format!("{ALL_MAPS}?"), streaming(ALL_MAPS)] {
        let reply = (proxy.client).get(&format!("{path}&resourceVersion={}", u32::MAX));
        assert_eq!(reply.status, 504, "{path}");
        let cause = &reply.json()["details"]["causes"][0]["reason"];
        assert_eq!(cause, "ResourceVersionTooLarge", "{path}");
    }
}
