//! A named namespace that is deleted, seen by an identity that may not list Namespaces.

use corral_testkit::{Front, Proxy, eventually_eq, objects_in};
use serde_json::json;

use crate::tenant::{ALL_MAPS, Tenant};

/// A tenant of two namespaces, each with one ConfigMap.
fn tenant() -> Tenant<'static> {
    let tenant = Tenant::new(2);
    tenant.write_everywhere("m");
    tenant
}

/// Gives it `verbs` on its own Namespace objects, by a binding that outlives them.
fn allow_by_name(tenant: &Tenant, verbs: &[&str]) {
    let rule = json!({"apiGroups": [""], "resources": ["namespaces"], "resourceNames": tenant.namespaces, "verbs": verbs});
    let role = tenant.lab.role(json!([rule]));
    tenant.lab.grant_cluster(&tenant.user, &role);
}

fn first_path(tenant: &Tenant) -> String {
    format!("/api/v1/namespaces/{}", tenant.namespaces[0])
}

fn delete_first(tenant: &Tenant) {
    let (admin, path) = (tenant.lab.admin(), first_path(tenant));
    admin.delete(&path).ok();
    eventually_eq("the deletion", || admin.get(&path).status, 404);
}

/// The objects in a list, or else its status.
fn list(proxy: &Proxy) -> Result<Vec<String>, u16> {
    let reply = proxy.client.get(ALL_MAPS);
    match reply.status {
        200 => Ok(objects_in(&reply.json())),
        status => Err(status),
    }
}

#[test]
fn lists_go_on_without_it_and_require_it_again_when_it_is_back() {
    corral_testkit::in_parallel(&[&["get", "watch"][..], &["get"]], |verbs| {
        let tenant = tenant();
        allow_by_name(&tenant, verbs);
        let (lab, first) = (tenant.lab, &tenant.namespaces[0]);
        let witness = tenant.proxy(&[]);
        delete_first(&tenant);
        let rest = Ok(vec![tenant.key(1, "m")]);
        eventually_eq("the other namespace", || list(&witness), rest.clone());
        let newcomer = tenant.proxy(&[]);
        assert_eq!(list(&newcomer), rest);

        lab.create_namespace(first);
        for proxy in [&witness, &newcomer] {
            eventually_eq("a refusal", || list(proxy), Err(403));
        }
        lab.grant(&tenant.user, first, "edit");
        let both = Ok(tenant.write_everywhere("m"));
        for proxy in [&witness, &newcomer] {
            eventually_eq("both namespaces", || list(proxy), both.clone());
        }
    });
}

#[test]
fn the_first_list_after_a_start_with_no_state_waits_for_the_404() {
    let tenant = tenant();
    allow_by_name(&tenant, &["get", "watch"]);
    delete_first(&tenant);
    let front = Front::start(tenant.lab.endpoint());
    // The retries delay the 404 by about a second.
    front.fail_times(&format!("{}$", first_path(&tenant)), 503, 3);
    let proxy = tenant.proxy_as(&tenant.user.client.at(front.endpoint()), &[]);
    assert_eq!(list(&proxy), Ok(vec![tenant.key(1, "m")]));
}

#[test]
fn a_namespace_that_never_answers_does_not_stop_the_start() {
    let tenant = tenant();
    let front = Front::start(tenant.lab.endpoint());
    front.hold(&first_path(&tenant));
    let proxy = tenant.proxy_as(&tenant.user.client.at(front.endpoint()), &[]);
    front.heal();
    assert_eq!(list(&proxy).map(|objects| objects.len()), Ok(2));
}

#[test]
fn without_the_right_a_new_proxy_fails_lists_and_names_the_namespace() {
    let tenant = tenant();
    delete_first(&tenant);
    let proxy = tenant.proxy(&[]);
    let reply = proxy.client.get(ALL_MAPS);
    assert_eq!(reply.status, 403, "{reply:?}");
    assert!(reply.text().contains(&tenant.namespaces[0]), "{reply:?}");
}
