//! Bindings that come and go while watches are open.

use corral_testkit::{Front, Gateway, Informer, Lab, Mode, eventually, unique};
use serde_json::json;

use super::{NAMESPACES, NO_POLLING, RBAC, lists, lists_maps, rule_for, start, start_at};
use crate::tenant::{ALL_MAPS, Tenant, assert_change, assert_gone, from_now, maps};

fn unpolled(lab: &Lab, config: serde_json::Value) -> Gateway {
    start_at(lab, lab.endpoint(), config, &NO_POLLING)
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
    assert_change(&namespaces.change(), "ADDED", &tenant.outside);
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
fn an_edited_role_adds_to_open_watches_and_a_cluster_wide_binding_ends_them() {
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
    let mut watch = client.watch(&from_now(&client, ALL_MAPS));
    lab.admin().patch(&path, &rules).ok();
    assert_change(&watch.change(), "ADDED", &keys[0]);
    lists_maps(&client, &keys);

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
fn a_binding_made_while_a_watch_is_opening_is_not_missed() {
    // In the shared lab, any other test's binding would have the watch look at its scope again.
    let lab = &Lab::start();
    let (tenant, front) = (Tenant::of(lab, lab.user(), 1), Front::start(lab.endpoint()));
    let gateway = start_at(lab, front.endpoint(), json!({}), &NO_POLLING);
    let (client, own) = (gateway.client(&tenant.user), maps(&tenant.namespaces[0]));
    lists_maps(&client, &[]);
    lists(&client, NAMESPACES, &tenant.namespaces);

    let asked = front.seen(&own).len();
    front.hold(&own);
    let mut watch = std::thread::scope(|threads| {
        let opening = threads.spawn(|| client.watch(&format!("{ALL_MAPS}?watch=1")));
        eventually("its list", || front.seen(&own).into_iter().nth(asked));
        lab.grant(&tenant.user, &tenant.outside, "view");
        // Another resource shows that the index has it, and leaves the watch's view alone.
        let wider = [tenant.outside.clone(), tenant.namespaces[0].clone()];
        lists(&client, NAMESPACES, &wider);
        front.heal();
        opening.join().unwrap()
    });
    let theirs = format!("{}/theirs", tenant.outside);
    assert_change(&watch.change(), "ADDED", &theirs);
    lists_maps(&client, &[theirs]);
}
