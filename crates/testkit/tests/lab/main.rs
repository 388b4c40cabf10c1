//! The lab keeps its own promises.

mod on_node;

use std::process::Command;

use corral_testkit::{
    Front, Informer, Lab, Mode, Process, Signal, eventually_eq, kubernetes_version,
};
use serde_json::json;

#[test]
fn every_kind_of_user_holds_exactly_what_was_granted() {
    let lab = Lab::shared();
    let namespace = lab.namespace("rights");
    let pods = format!("/api/v1/namespaces/{namespace}/pods");
    for user in [
        lab.user(),
        lab.certificate_user(None),
        lab.service_account(&namespace, "robot"),
    ] {
        assert_eq!(user.client.get(&pods).status, 403);
        let grant = lab.grant(&user, &namespace, "view");
        user.client
            .kubectl(&["get", "pods", "-n", &namespace])
            .success();
        assert_eq!(user.client.http2().get("/api/v1/pods").status, 403);
        lab.revoke(grant);
        assert_eq!(user.client.get(&pods).status, 403);
    }
}

#[test]
fn the_server_is_the_release_asked_for() {
    let version = Lab::shared().admin().get("/version").ok()["gitVersion"].to_string();
    assert!(version.contains(&kubernetes_version()), "{version}");
}

#[test]
fn a_front_fails_holds_and_cuts() {
    let lab = Lab::shared();
    let path = format!("/api/v1/namespaces/{}/configmaps", lab.namespace("front"));
    let front = Front::start(lab.endpoint());
    let client = lab.admin().at(front.endpoint()).http2();
    front.fail_times("configmaps", 500, 1);
    assert_eq!(
        [client.get(&path).status, client.get(&path).status],
        [500, 200]
    );

    let mut watch = client.watch(&format!("{path}?watch=true"));
    lab.admin()
        .post(&path, &json!({"metadata": {"name": "seen"}}))
        .ok();
    assert_eq!(watch.change()["object"]["metadata"]["name"], "seen");
    front.hold("configmaps");
    lab.admin()
        .post(&path, &json!({"metadata": {"name": "lost"}}))
        .ok();
    front.cut();
    assert_eq!(watch.next(), None);
    assert!(watch.was_cut());
    assert_eq!(front.seen("configmaps").len(), 3);
}

/// Plays the owner that is killed in the next test; alone, it checks that a child starts.
#[test]
fn owner_of_a_child() {
    let mut child = Process::spawn(Command::new("sleep").arg("600"));
    assert!(child.is_running());
    if std::env::var_os("LAB_OWNER_WAITS").is_some() {
        println!("child={}.", child.id());
        child.wait();
    }
}

#[test]
fn a_child_ends_when_its_owner_is_killed() {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", "owner_of_a_child", "--nocapture"])
        .env("LAB_OWNER_WAITS", "1");
    let mut owner = Process::spawn(&command);
    let child = owner.until("its child's id", |owner| {
        Some(
            owner
                .stdout()
                .split_once("child=")?
                .1
                .split_once('.')?
                .0
                .to_owned(),
        )
    });
    let is_alive = || {
        let ps = Command::new("ps")
            .args(["-o", "stat=", "-p", &child])
            .output()
            .unwrap();
        ps.status.success() && !ps.stdout.trim_ascii().starts_with(b"Z")
    };
    assert!(is_alive());
    owner.signal(Signal::KILL);
    eventually_eq("the child's end", is_alive, false);
}

#[test]
fn an_informer_works_with_no_proxy_between() {
    let private = Lab::start();
    let informer = Informer::start(private.admin(), Mode::USUAL);
    let path = "/api/v1/namespaces/default/configmaps";
    private
        .admin()
        .post(path, &json!({"metadata": {"name": "new"}}))
        .ok();
    informer.converge(&private, &["default", "kube-system"]);
    let mut socket = private
        .admin()
        .websocket(&format!("{path}?watch=true"), "application/json");
    assert!(socket.message().0.starts_with(br#"{"type":"ADDED""#));
}
