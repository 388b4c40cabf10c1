//! A node runs real pods, and stays contained.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use corral_testkit::{Client, Node, Process, Signal, eventually, eventually_eq, scratch_dir};
use serde_json::json;

/// Set for the copy of the test that owns the node.
const OWNER: &str = "LAB_OWNS_A_NODE";

fn assert_serves_a_pod_by_its_services_name(node: &Node) {
    let serve = json!({"name": "main", "command": ["httpd", "-f", "-p", "8080", "-h", "/etc"]});
    let (pod, admin) = (
        node.run_pod("default", "web", json!([serve])),
        node.lab.admin(),
    );
    admin.kubectl(&["label", "pod", "web", "app=web"]).success();
    admin
        .kubectl(&[
            "expose",
            "pod",
            "web",
            "--name=pages",
            "--port=80",
            "--target-port=8080",
        ])
        .success();
    pod.until_ready();
    let fetch = || pod.exec("main", "wget -qO- http://pages/hostname").stdout;
    eventually_eq("the page, from inside", fetch, "web\n");
    let service = node.reach_service("default", "pages", 80);
    let outside = Client::plain(&service.address().to_string());
    assert_eq!(outside.get("/hostname").text(), "web\n");
}

fn assert_contained(node: &Node) {
    let ids = node.shell("cat /proc/self/uid_map /proc/self/gid_map");
    let outside = |line: &str| line.split_whitespace().nth(1) == Some("0");
    assert!(!ids.lines().any(outside), "{ids}");
    assert!(!node.shell("busybox ip route").contains("default"));
    node.shell("test ! -w /proc/sys/vm/overcommit_memory; test ! -w /proc/sys/kernel/panic");
    let cgroups = node.shell("findmnt -rno OPTIONS --uniq -t cgroup,cgroup2");
    assert!(
        cgroups.lines().all(|line| line.starts_with("ro,")),
        "{cgroups}"
    );
}

/// How many living processes are in the user namespace that is called `name`.
fn processes_in(name: &str) -> usize {
    let namespaces = fs::read_dir("/proc").expect("list the processes").flatten();
    namespaces
        .filter(|process| fs::read_link(process.path().join("ns/net")).is_ok())
        .filter_map(|process| fs::read_link(process.path().join("ns/user")).ok())
        .filter(|link| link.as_os_str() == name)
        .count()
}

#[test]
fn a_node_serves_pods_in_isolation_and_leaves_nothing_when_its_owner_is_killed() {
    if std::env::var_os(OWNER).is_some() {
        let node = Node::start();
        assert_serves_a_pod_by_its_services_name(&node);
        assert_contained(&node);
        let namespace = node.shell("readlink /proc/self/ns/user");
        println!("left={}|{}|", namespace.trim(), scratch_dir().display());
        eventually("the kill", || None::<()>);
    }
    // The installs, which have no time limit, happen before the wait for the owner begins.
    Node::install();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["a_node_serves_pods", "--nocapture"]);
    let mut owner = Process::spawn(command.env(OWNER, "1"));
    let (namespace, folder) = owner.until("its node", |owner| {
        let printed = owner.stdout();
        let (namespace, rest) = printed.split_once("left=")?.1.split_once('|')?;
        Some((namespace.to_owned(), PathBuf::from(rest.split_once('|')?.0)))
    });
    assert!(processes_in(&namespace) > 10 && folder.exists());
    owner.signal(Signal::KILL);
    eventually_eq("the node's end", || processes_in(&namespace), 0);
    eventually_eq("its files", || folder.parent().unwrap().exists(), false);
}
