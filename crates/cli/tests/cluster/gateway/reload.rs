//! The configuration and the certificates change while the gateway serves.

use corral_testkit::{
    Authority, Client, Endpoint, Informer, Lab, Mode, Signal, eventually, eventually_eq,
    objects_in, run, scratch_file, unique,
};
use serde_json::json;

use super::{lists, lists_maps, move_revision, put, rule_for, start};
use crate::tenant::{ALL_MAPS, BINARY, Tenant, assert_change, assert_gone, from_now, version};

#[test]
fn new_rules_reach_open_watches_of_those_whom_they_concern() {
    let (tenant, other) = (Tenant::new(2), Tenant::new(1));
    let (lab, keys) = (tenant.lab, tenant.write_everywhere("map"));
    let labelled = put(lab, &tenant.namespaces[0], "picked", json!({"k": "v"}));
    let config =
        |rule| json!({"rules": [rule_for(&tenant.user, rule), rule_for(&other.user, json!({}))]});
    let gateway = start(lab, config(json!({"namespaces": [tenant.namespaces[1]]})));
    let client = gateway.client(&tenant.user);
    let bystander = Informer::start(&gateway.client(&other.user), Mode::USUAL);
    let mut watch = client.watch(&from_now(&client, ALL_MAPS));
    gateway.configure(config(json!({})));
    for key in [&keys[0], &labelled] {
        assert_change(&watch.change(), "ADDED", key);
    }
    let resume = from_now(&client, ALL_MAPS);
    gateway.configure(config(json!({"selector": "k=v"})));
    assert_gone(&watch.change());
    assert_gone(&client.watch(&resume).change());
    move_revision(lab);
    lists_maps(&client, std::slice::from_ref(&labelled));

    let mut watch = client.watch(&from_now(&client, ALL_MAPS));
    gateway.configure(config(json!({"resources": ["pods"]})));
    assert_change(&watch.change(), "DELETED", &labelled);
    move_revision(lab);
    lists_maps(&client, &[]);
    assert_eq!(client.get(ALL_MAPS).status, 403);
    other.write(0, "later");
    bystander.converge(lab, &other.namespaces);
    assert_eq!(bystander.lists(), 1);
}

#[test]
fn a_rule_that_narrows_a_cluster_wide_caller_refuses_what_it_had_from_the_server() {
    let (tenant, label) = (Tenant::new(1), unique("mark"));
    let (lab, path) = (tenant.lab, format!("{ALL_MAPS}?labelSelector={label}"));
    let keys = [&tenant.outside, &tenant.namespaces[0]]
        .map(|namespace| put(lab, namespace, "marked", json!({&label: "yes"})));
    lab.grant_cluster(&tenant.user, "view");
    let config =
        |user| json!({"rules": [rule_for(user, json!({"namespaces": tenant.namespaces}))]});
    let somebody = lab.user();
    let gateway = start(lab, config(&somebody));
    let client = gateway.client(&tenant.user);
    // The second time, the gateway still has the view from the first.
    for _ in 0..2 {
        gateway.configure(config(&somebody));
        lists(&client, &path, &keys);
        move_revision(lab);
        let from = version(&client.get(&path).ok());
        let resume = format!("{path}&watch=1&resourceVersion={from}");
        let mut passed = client.watch(&resume);
        gateway.configure(config(&tenant.user));
        assert_eq!(passed.next(), None);
        assert!(!passed.was_cut());
        assert_gone(&client.watch(&resume).change());
        move_revision(lab);
        assert_eq!(objects_in(&client.get(&path).ok()), keys[1..]);
    }
}

#[test]
fn a_bad_edit_keeps_the_last_good_rules_and_still_lets_a_new_certificate_in() {
    let tenant = Tenant::new(2);
    let keys = tenant.write_everywhere("map");
    let config =
        json!({"rules": [rule_for(&tenant.user, json!({"namespaces": [tenant.namespaces[0]]}))]});
    let mut gateway = start(tenant.lab, config.clone());
    let (client, folder) = (gateway.client(&tenant.user), gateway.folder.clone());
    let write = |name, text: &str| std::fs::write(folder.join(name), text).unwrap();
    for (text, cause) in [
        ("", "is empty"),
        (
            "tls: {certFile: tls.crt, keyFile: tls.key}\nrule: []",
            "gateway.yaml:2:",
        ),
    ] {
        write("gateway.yaml", text);
        gateway.process.until_prints(cause);
        lists_maps(&client, &keys[..1]);
    }
    let rejected = || {
        gateway
            .health
            .get("/metrics")
            .text()
            .contains("\nkube_corral_config_rejected 1")
    };
    assert!(rejected());

    let authority = Authority::generate();
    let (pair, url) = (
        authority.server(&["127.0.0.1"]),
        gateway.endpoint.url.clone(),
    );
    let renewed = Endpoint {
        url,
        ca: authority.certificate(),
    };
    write("tls.crt", &pair.certificate);
    write("tls.key", &pair.key);
    let connect = || {
        tenant
            .user
            .client
            .at(&renewed)
            .request("GET", ALL_MAPS)
            .try_send()
            .ok()
    };
    assert_eq!(eventually("the new certificate", connect).status, 200);
    lists_maps(&client, &keys[..1]);
    gateway.configure(config);
    eventually_eq("the gauge", rejected, false);

    write("tls.crt", &authority.server(&["127.0.0.1"]).certificate);
    gateway.process.until_prints("is not the key of");
    assert_eq!(connect().unwrap().status, 200);
}

#[test]
fn sigterm_ends_watches_cleanly_and_exits_with_zero() {
    let tenant = Tenant::new(2);
    let mut gateway = start(tenant.lab, json!({}));
    let client = gateway.client(&tenant.user);
    let mut watch = client.watch(&from_now(&client, ALL_MAPS));
    gateway.process.signal(Signal::TERM);
    assert!(watch.all(|event| event["type"] == "BOOKMARK") && !watch.was_cut());
    assert_eq!(gateway.process.wait().status.code(), Some(0));
}

#[test]
fn a_start_that_cannot_work_says_why() {
    let lab = Lab::shared();
    let (certificate, key) = lab.authority().server(&["127.0.0.1"]).files();
    let (account, nobody) = (lab.gateway_account(), lab.user());
    let attempt = |client: &Client, key: &std::path::Path, flags: &[&str]| {
        let config =
            json!({"listen": "127.0.0.1:0", "tls": {"certFile": certificate, "keyFile": key}});
        let mut command = client.command(BINARY);
        command
            .args(["gateway", "--config"])
            .arg(scratch_file("g.yaml", config.to_string()));
        run(command.args(flags))
    };
    for (user, key, flags, cause) in [
        (
            &nobody,
            &key,
            [].as_slice(),
            "needs get, list and watch on Namespaces",
        ),
        (&account, &key, &["--as", "admin"], "drop --as"),
        (&account, &certificate, &[], "no unencrypted private key"),
        (
            &account,
            &key.with_extension("absent"),
            &["--check"],
            "tls.absent",
        ),
    ] {
        let output = attempt(&user.client, key, flags);
        assert!(
            output.status.code() == Some(2) && output.stderr.contains(cause),
            "{output:?}"
        );
    }
    assert_eq!(attempt(&nobody.client, &key, &["--check"]).success(), "");
}
