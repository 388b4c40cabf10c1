//! Merged lists are whole, or an error; never silently short.

use corral_testkit::{Proxy, Reply, eventually_eq, objects_in};

use crate::encodings::{ACCEPTS, JSON, fetch, page};
use crate::tenant::{ALL_MAPS, BINARY, Tenant, maps};

#[track_caller]
fn assert_status(reply: &Reply, code: u16) {
    assert_eq!(reply.status, code, "{reply:?}");
    assert_eq!(
        (reply.json()["kind"].as_str(), reply.json()["code"].as_u64()),
        (Some("Status"), Some(code.into()))
    );
}

#[test]
fn a_forbidden_or_deleted_namespace_is_skipped_with_a_warning() {
    let mut tenant = Tenant::new(3);
    let keys = tenant.write_everywhere("map");
    tenant.namespaces.push(tenant.outside.clone());
    let proxy = tenant.proxy(&["--on-forbidden=skip"]);
    let reply = proxy.client.get(ALL_MAPS);
    assert_eq!(objects_in(&reply.ok()), keys);
    assert!(
        reply.header("warning").contains(&tenant.outside),
        "{:?}",
        reply.headers
    );

    let deleted = &tenant.namespaces[0];
    tenant
        .lab
        .admin()
        .delete(&format!("/api/v1/namespaces/{deleted}"))
        .ok();
    let gone = || {
        tenant
            .lab
            .admin()
            .get(&format!("/api/v1/namespaces/{deleted}"))
            .status
    };
    eventually_eq("the namespace to go", gone, 404);
    assert_eq!(objects_in(&proxy.client.get(ALL_MAPS).ok()), keys[1..]);
}

#[test]
fn under_on_forbidden_fail_a_forbidden_namespace_fails_lists_and_watches() {
    let mut tenant = Tenant::new(1);
    tenant.namespaces.push(tenant.outside.clone());
    let proxy = tenant.proxy(&["--on-forbidden", "fail"]);
    for query in ["", "?limit=500", "?watch=true&timeoutSeconds=5"] {
        let reply = proxy.client.get(&format!("{ALL_MAPS}{query}"));
        assert_status(&reply, 403);
        assert!(reply.text().contains(&tenant.outside), "{reply:?}");
    }
}

#[test]
fn a_resource_forbidden_in_every_namespace_is_403_and_an_unknown_one_is_404() {
    let tenant = Tenant::new(2);
    let proxy = tenant.proxy(&[]);
    assert_status(
        &proxy.client.get("/apis/rbac.authorization.k8s.io/v1/roles"),
        403,
    );
    let unknown = "/apis/absent.example.com/v1/nothings";
    assert_status(&proxy.client.get(unknown), 404);
    let skipping = tenant.proxy(&["--skip-resources", "absent.example.com/*"]);
    assert_eq!(
        skipping.client.get(unknown).text(),
        tenant.user.client.get(unknown).text()
    );
    assert_eq!(
        tenant
            .proxy_as(tenant.lab.admin(), &[])
            .client
            .get(unknown)
            .status,
        404
    );
}

#[test]
fn one_failing_namespace_fails_the_list_and_a_passing_fault_is_retried() {
    let tenant = Tenant::new(3);
    let keys = tenant.write_everywhere("map");
    let (proxy, front) = tenant.proxy_behind_front(&[]);
    for namespace in [&tenant.namespaces[0], &tenant.namespaces[2]] {
        front.fail(&maps(namespace), 500);
        assert_status(&proxy.client.get(ALL_MAPS), 500);
        front.heal();
    }
    for status in [429, 500, 503] {
        front.fail_times(&maps(&tenant.namespaces[1]), status, 1);
        assert_eq!(objects_in(&proxy.client.get(ALL_MAPS).ok()), keys);
    }
}

#[test]
fn paging_gives_each_object_once_in_order_from_one_version_despite_writes() {
    let tenant = Tenant::new(4);
    for (index, name) in [(0, "a"), (0, "b"), (0, "c"), (2, "a"), (3, "a"), (3, "b")] {
        tenant.write(index, name);
    }
    let proxy = tenant.proxy(&[]);
    let doomed = format!("{}/doomed", maps(&tenant.namespaces[3]));
    for limit in 1..=9 {
        tenant.write(3, "doomed");
        let expected = objects_in(&proxy.client.get(ALL_MAPS).ok());
        let accept = ACCEPTS[limit % ACCEPTS.len()];
        let read = |token: &str| {
            page(
                &fetch(
                    &proxy.client,
                    &format!("{ALL_MAPS}?limit={limit}&continue={token}"),
                    accept,
                )
                .body,
            )
        };
        let mut pages = vec![read("")];
        tenant.lab.admin().delete(&doomed).ok();
        while let Some(token) = pages
            .last()
            .map(|page| page.next.clone())
            .filter(|token| !token.is_empty())
        {
            tenant.write(2, "too-late");
            pages.push(read(&token));
        }
        assert!(
            pages
                .iter()
                .all(|page| page.keys.len() <= limit && page.version == pages[0].version),
            "{pages:?}"
        );
        assert_eq!(
            pages
                .into_iter()
                .flat_map(|page| page.keys)
                .collect::<Vec<_>>(),
            expected,
            "limit {limit}"
        );
        tenant
            .lab
            .admin()
            .delete(&format!("{}/too-late", maps(&tenant.namespaces[2])));
    }
}

#[test]
fn a_bad_continue_token_is_400_and_one_from_another_scope_is_410() {
    let tenant = Tenant::new(3);
    tenant.write_everywhere("map");
    let proxy = tenant.proxy(&[]);
    assert_status(
        &proxy
            .client
            .get(&format!("{ALL_MAPS}?limit=1&continue=nonsense")),
        400,
    );
    let token = page(&fetch(&proxy.client, &format!("{ALL_MAPS}?limit=1"), JSON).body).next;
    let narrower = Proxy::start(
        BINARY,
        &tenant.user.client,
        &["--namespaces", &tenant.namespaces[..2].join(",")],
    );
    assert_status(
        &narrower
            .client
            .get(&format!("{ALL_MAPS}?limit=1&continue={token}")),
        410,
    );
}

#[test]
fn bad_list_options_are_refused_as_the_server_refuses_them() {
    let tenant = Tenant::new(2);
    let proxy = tenant.proxy(&[]);
    for query in [
        "labelSelector=a+b+c",
        "fieldSelector=spec.nothing%3D1",
        "limit=many",
        "resourceVersionMatch=Exact",
        "resourceVersion=0&resourceVersionMatch=Exact",
        "resourceVersion=1&resourceVersionMatch=Sometime",
        "sendInitialEvents=true",
    ] {
        let path = format!("{ALL_MAPS}?{query}");
        let expected = tenant.lab.admin().get(&path).status;
        assert!(expected >= 400, "{query}");
        assert_status(&proxy.client.get(&path), expected);
    }
}

#[test]
fn every_spelling_of_a_cluster_wide_list_is_merged() {
    let tenant = Tenant::new(2);
    let keys = tenant.write_everywhere("map");
    let proxy = tenant.proxy(&[]);
    for client in [proxy.client.clone(), proxy.client.http2()] {
        for path in [
            "/api/v1/configmaps/",
            "/api/v1/namespaces//configmaps",
            "/api/v1/%63onfigmaps",
            "/api/v1/configmaps?watch=false",
            "/api/v1/configmaps?watch=0&pretty=true",
        ] {
            assert_eq!(objects_in(&client.get(path).ok()), keys, "{path}");
        }
    }
    for (name, value) in [
        ("user-agent", "curl/8.0"),
        ("accept", "application/yaml, application/json"),
        ("accept", "*/*"),
    ] {
        let reply = proxy
            .client
            .request("GET", ALL_MAPS)
            .header(name, value)
            .send();
        assert_eq!(objects_in(&reply.ok()), keys, "{name}: {value}");
    }
}

#[test]
fn reading_writes_nothing_and_a_cluster_wide_delete_is_not_fanned_out() {
    let tenant = Tenant::new(2);
    let keys = tenant.write_everywhere("map");
    let (proxy, front) = tenant.proxy_behind_front(&[]);
    proxy
        .client
        .watch(&format!("{ALL_MAPS}?watch=true"))
        .change();
    proxy.client.get("/api/v1/namespaces").ok();
    for seen in front.seen("") {
        assert!(
            seen.method == "GET" || seen.target.contains("/selfsubject"),
            "{} {}",
            seen.method,
            seen.target
        );
    }
    assert_status(&proxy.client.delete(ALL_MAPS), 405);
    assert_eq!(objects_in(&proxy.client.get(ALL_MAPS).ok()), keys);
}
