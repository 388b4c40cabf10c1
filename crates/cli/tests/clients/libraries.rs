//! Client libraries, each listing and then watching.

use corral_testkit::{Follower, Process};
use serde_json::json;

use crate::stage::{Stage, printed};

fn follows_the_scope(follower: Follower, args: &[&str]) {
    let line = follower.command_line();
    let stage = Stage::new();
    let create = |name| {
        stage.create(
            "/api/v1",
            "configmaps",
            &json!({"metadata": {"name": name}}),
        )
    };
    create("listed");
    let mut process = Process::spawn(stage.run(&[], &line[0]).args(&line[1..]).args(args));
    stage.sees(&mut process, &["listed"], printed("seen "));
    create("watched");
    stage.sees(&mut process, &["listed", "watched"], printed("seen "));
}

#[test]
fn the_python_client_pages_and_then_watches() {
    follows_the_scope(Follower::Python, &[]);
}

#[test]
fn a_fabric8_informer_watches_over_a_websocket() {
    follows_the_scope(Follower::Fabric8, &[]);
}

#[test]
#[ignore = "builds kube-rs; run by `cargo xtask compat`"]
fn a_kube_rs_watcher_pages_and_then_watches() {
    follows_the_scope(Follower::KubeRs, &[]);
}

#[test]
#[ignore = "builds kube-rs; run by `cargo xtask compat`"]
fn a_kube_rs_watcher_streams_its_list() {
    follows_the_scope(Follower::KubeRs, &["streaming"]);
}
