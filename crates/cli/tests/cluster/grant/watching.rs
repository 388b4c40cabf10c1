//! `--watch`: following namespaces and the file, repairing drift, and riding out faults.

use std::fs;

use corral_testkit::{
    Client, Front, Lab, Signal, eventually, eventually_eq, free_port, scratch_file,
};
use serde_json::json;

use super::site::{Site, admin, assert_fails};

fn label(site: &Site, suffix: &str, value: Option<&str>) {
    let path = format!("/api/v1/namespaces/{}", site.namespace(suffix));
    let patch = json!({"metadata": {"labels": {"family": value}}});
    admin().patch(&path, &patch).ok();
}

#[test]
fn it_follows_labels_repairs_drift_reports_and_stops_cleanly() {
    let site = Site::new();
    label(&site, "a", Some(&site.family));
    let address = format!("127.0.0.1:{}", free_port());
    let flags = ["--namespace-selector=family=@", "--health-listen", &address];
    let mut process = site.watch(&site.account.client, &flags);
    site.await_bound(&["a"]);
    site.add("c");
    label(&site, "c", Some(&site.family));
    label(&site, "a", None);
    site.await_bound(&["c"]);

    let wanted = admin().get(&site.binding("c")).ok();
    let edit = json!({
        "metadata": {"labels": null, "annotations": {"note": "theirs"}},
        "subjects": [wanted["subjects"][0], {"kind": "User", "name": "intruder"}],
    });
    site.edit("c", &edit);
    process.until_prints("repaired");
    let repaired = admin().get(&site.binding("c")).ok();
    assert_eq!(repaired["subjects"], wanted["subjects"]);
    assert_eq!(repaired["metadata"]["annotations"]["note"], "theirs");
    admin().delete(&site.binding("c")).ok();
    site.await_bound(&["c"]);

    let probes = Client::plain(&address);
    for path in ["/healthz", "/readyz"] {
        assert_eq!(probes.get(path).status, 200);
    }
    let created = "kube_corral_grant_changes_total{action=\"create\"} 3";
    eventually("the count", || {
        probes
            .get("/metrics")
            .text()
            .contains(created)
            .then_some(())
    });
    process.signal(Signal::TERM);
    process.wait().success();
    assert_eq!(site.bound(), ["c"]);
}

#[test]
fn a_file_that_turns_blank_or_vanishes_keeps_the_bindings() {
    let site = Site::new();
    let file = scratch_file("names", format!("{0}-a\n{0}-late\n", site.family));
    let flag = format!("--namespaces-file={}", file.display());
    let mut process = site.watch(&site.account.client, &[&flag]);
    site.await_bound(&["a"]);
    fs::write(&file, "").unwrap();
    process.until_prints("is empty");
    fs::remove_file(&file).unwrap();
    process.until_prints("cannot read the namespaces file");
    site.add("late");
    site.await_bound(&["a", "late"]);
    fs::write(&file, site.namespace("b")).unwrap();
    site.await_bound(&["b"]);
}

#[test]
fn while_a_list_fails_nothing_changes_and_afterwards_it_catches_up() {
    let site = Site::new();
    let front = Front::start(Lab::shared().endpoint());
    let client = site.account.client.at(front.endpoint());
    let mut process = site.watch(&client, &["--namespaces=@-*"]);
    site.await_bound(&["a", "b"]);
    front.fail("/api/v1/namespaces?", 403);
    front.cut();
    process.until_prints("nothing was changed");
    site.add("c");
    assert_eq!(site.bound(), ["a", "b"]);
    front.heal();
    eventually_eq("the new binding", || site.bound(), ["a", "b", "c"]);
    assert!(!process.stderr().contains("deleted"));
}

#[test]
fn without_the_right_to_list_it_says_so_at_once() {
    let site = Site::new();
    let output = site
        .watch(&site.grantee.client, &["--namespaces=@-a"])
        .wait();
    assert_fails(&output, "grant needs list and watch on rolebindings");
}

#[test]
fn two_grants_that_share_a_name_are_told_so() {
    let site = Site::new();
    let [mut first, second] = ["--namespaces=@-a", "--namespaces=@-b"]
        .map(|scope| site.watch(&site.account.client, &[scope]));
    first.until_prints("give each its own --name");
    drop(second);
    site.await_bound(&["a"]);
}
