//! Bindings that come and go while watches are open.

use corral_testkit::{Front, Gateway, Informer, Lab, Mode, User, eventually_eq, unique};
use serde_json::json;

use super::{NAMESPACES, RBAC, lists, lists_maps, move_revision, rule_for, start};
use crate::tenant::{ALL_MAPS, BINARY, Tenant, assert_gone, from_now};

/// So long that only the index can have noticed.
const NO_POLLING: [&str; 2] = ["--recheck-interval", "1h"];

fn unpolled(lab: &Lab, config: serde_json::Value) -> Gateway {
    let gateway = Gateway::start_as(BINARY, lab, lab.gateway_account(), config, &NO_POLLING);
    move_revision(lab);
    gateway
}

#[test]
fn a_binding_reaches_its_tenants_informers_and_makes_nobody_else_relist() {
    let (tenant, other) = (Tenant::new(1), Tenant::new(2));
    let (lab, gateway) = (tenant.lab, unpolled(tenant.lab, json!({})));
    tenant.write(0, "map");
    let client = gateway.client(&tenant.user);
    let informers = [Mode::USUAL, Mode::ALL[3]].map(|mode| Informer::start(&client, mode));
    let bystander = Informer::start(&gateway.client(&other.user), Mode::USUAL);
    let mut namespaces = client.watch(&from_now(&client, NAMESPACES));

    let grant = lab.grant(&tenant.user, &tenant.outside, "view");
    let wider = [tenant.outside.clone(), tenant.namespaces[0].clone()];
    informers.iter().for_each(|one| one.converge(lab, &wider));
    assert_gone(&namespaces.change());
    lists(&client, NAMESPACES, &wider);
    lab.revoke(grant);
    informers
        .iter()
        .for_each(|one| one.converge(lab, &tenant.namespaces));

    other.write_everywhere("later");
    bystander.converge(lab, &other.namespaces);
    assert_eq!(bystander.lists(), 1);
}

#[test]
fn an_edited_role_and_a_cluster_wide_binding_end_open_watches() {
    let (tenant, role) = (Tenant::new(1), Lab::shared().reader_role(&["pods"]));
    let (lab, theirs) = (tenant.lab, format!("{}/theirs", tenant.outside));
    let mut keys = tenant.write_everywhere("map");
    lab.grant(&tenant.user, &tenant.outside, &role);
    let third = lab.namespace("wide");
    tenant.write_in(&third, "map");
    let rule = json!({"namespaces": [tenant.outside, tenant.namespaces[0], third]});
    let gateway = unpolled(lab, json!({"rules": [rule_for(&tenant.user, rule)]}));
    let client = gateway.client(&tenant.user);
    let ends_watch = |change: &mut dyn FnMut(), keys: &[String]| {
        let mut watch = client.watch(&from_now(&client, ALL_MAPS));
        change();
        assert_gone(&watch.change());
        lists_maps(&client, keys);
    };
    lists_maps(&client, &keys);

    keys.insert(0, theirs);
    let rules =
        json!({"rules": [{"apiGroups": [""], "resources": ["*"], "verbs": ["list", "watch"]}]});
    let path = format!("{RBAC}/clusterroles/{role}");
    ends_watch(&mut || drop(lab.admin().patch(&path, &rules).ok()), &keys);

    let (mut grant, all) = (None, [&keys[..], &[format!("{third}/map")]].concat());
    ends_watch(
        &mut || grant = Some(lab.grant_cluster(&tenant.user, "view")),
        &all,
    );
    ends_watch(&mut || lab.revoke(grant.take().unwrap()), &keys);
}

#[test]
fn a_relabelled_namespace_enters_and_leaves_a_rule() {
    let (tenant, label) = (Tenant::new(2), unique("tier"));
    let keys = tenant.write_everywhere("map");
    let rules = [
        json!({"namespaces": [tenant.namespaces[0]]}),
        json!({"namespaceSelector": label}),
    ];
    let gateway = start(
        tenant.lab,
        json!({"rules": rules.map(|r| rule_for(&tenant.user, r))}),
    );
    let informer = Informer::start(&gateway.client(&tenant.user), Mode::USUAL);
    for (value, count) in [(json!("yes"), 2), (json!(null), 1)] {
        let (path, mark) = (
            format!("{NAMESPACES}/{}", tenant.namespaces[1]),
            json!({&label: value}),
        );
        tenant
            .lab
            .admin()
            .patch(&path, &json!({"metadata": {"labels": mark}}))
            .ok();
        informer.converge(tenant.lab, &tenant.namespaces[..count]);
        lists_maps(&gateway.client(&tenant.user), &keys[..count]);
    }
}

#[test]
fn a_version_from_before_a_restart_is_gone() {
    let tenant = Tenant::new(2);
    let resume = from_now(&start(tenant.lab, json!({})).client(&tenant.user), ALL_MAPS);
    let gateway = start(tenant.lab, json!({}));
    assert_gone(&gateway.client(&tenant.user).watch(&resume).change());
}

#[test]
fn an_index_that_cannot_be_kept_current_fails_lists_and_then_catches_up() {
    let tenant = Tenant::new(1);
    let (lab, front) = (tenant.lab, Front::start(tenant.lab.endpoint()));
    let account = lab.gateway_account();
    let account = User {
        client: account.client.at(front.endpoint()),
        ..account
    };
    let gateway = Gateway::start_as(BINARY, lab, account, json!({}), &[]);
    let client = gateway.client(&tenant.user);
    front.fail("/rolebindings", 403);
    front.cut();
    lab.grant(&tenant.user, &tenant.outside, "view");
    eventually_eq("a refusal", || client.get(ALL_MAPS).status, 503);
    client
        .get(&format!("{NAMESPACES}/{}/configmaps", tenant.outside))
        .ok();
    front.heal();
    lists_maps(&client, &[format!("{}/theirs", tenant.outside)]);
}
