//! Streams to and from a real container pass through a proxy and a gateway.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;

use corral_testkit::{Client, Node, PATIENCE, Process, Tool, free_port, run, tool};
use serde_json::json;

use crate::gateway;
use crate::tenant::Tenant;

struct Pod {
    namespace: String,
    client: Client,
    _server: Process,
}

impl Pod {
    /// One behind a proxy, then one behind a gateway.
    fn each() -> impl Iterator<Item = Self> {
        [false, true].into_iter().map(|shared| {
            let node = Node::shared();
            let tenant = Tenant::of(&node.lab, node.lab.user(), 1);
            let (client, server) = if shared {
                let gateway = gateway::start(tenant.lab, json!({}));
                (gateway.client(&tenant.user), gateway.process)
            } else {
                let proxy = tenant.proxy(&[]);
                (proxy.client, proxy.process)
            };
            let namespace = tenant.namespaces[0].clone();
            // A container's input closes for good after one attach, so each protocol has its own.
            let echo =
                |name| json!({"name": name, "command": ["cat"], "stdin": true, "stdinOnce": true});
            let serve = "echo started; exec nc -ll -p 8080 -e cat";
            let main = json!({"name": "main", "command": ["sh", "-c", serve]});
            let pod = node.run_pod(
                &namespace,
                "app",
                json!([main, echo("spdy"), echo("websocket")]),
            );
            pod.until_ready();
            Self {
                namespace,
                client,
                _server: server,
            }
        })
    }

    fn kubectl(&self, websockets: bool, args: &[&str]) -> Command {
        let mut command = self.client.command(tool(Tool::Kubectl));
        for switch in [
            "KUBECTL_REMOTE_COMMAND_WEBSOCKETS",
            "KUBECTL_PORT_FORWARD_WEBSOCKETS",
        ] {
            command.env(switch, websockets.to_string());
        }
        command.args(["-v=6", "-n", &self.namespace]).args(args);
        command
    }
}

/// kubectl falls back to SPDY without a word, so its log must show which one carried the stream.
#[track_caller]
fn assert_protocol(log: &str, websockets: bool) {
    // Before 1.31 the server does not take both kinds of stream over WebSocket.
    if corral_testkit::kubernetes_minor() >= 31 {
        let fell_back = log.contains("fallback");
        let spdy = log
            .lines()
            .any(|line| line.contains("POST") && line.contains("/pods/app/"));
        assert_eq!((fell_back, spdy), (false, !websockets), "{log}");
    }
}

#[test]
fn exec_and_attach_work_by_spdy_and_websocket() {
    Pod::each().for_each(exec_and_attach);
}

fn exec_and_attach(pod: Pod) {
    let input = "0123456789\n".repeat(20_000);
    for websockets in [false, true] {
        let exec = Process::spawn_with_input(
            &pod.kubectl(websockets, &["exec", "-i", "app", "--", "cat"]),
            &input,
        )
        .wait();
        assert_protocol(&exec.stderr, websockets);
        assert!(exec.success() == input);

        let failed = run(&pod.kubectl(websockets, &["exec", "app", "--", "sh", "-c", "exit 7"]));
        assert_eq!(failed.status.code(), Some(7), "{failed:?}");

        let container = if websockets { "websocket" } else { "spdy" };
        let attach = Process::spawn_with_input(
            &pod.kubectl(websockets, &["attach", "-i", "app", "-c", container]),
            "hello\n",
        )
        .wait();
        assert_protocol(&attach.stderr, websockets);
        assert_eq!(attach.success(), "hello\n");
    }
}

#[test]
fn port_forward_works_by_spdy_and_websocket() {
    Pod::each().for_each(forward_a_port);
}

fn forward_a_port(pod: Pod) {
    for websockets in [false, true] {
        let port = free_port();
        let mut forward = Process::spawn(&pod.kubectl(
            websockets,
            &[
                "port-forward",
                "--address=127.0.0.1",
                "app",
                &format!("{port}:8080"),
            ],
        ));
        forward.until_prints("Forwarding from");
        let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(b"ping\n").unwrap();
        let echoed = BufReader::new(socket).lines().next();
        assert_eq!(echoed.unwrap().unwrap(), "ping");
        assert_protocol(&forward.stderr(), websockets);
    }
}

#[test]
fn followed_logs_arrive_while_the_stream_is_open() {
    Pod::each().for_each(follow_logs);
}

fn follow_logs(pod: Pod) {
    let line = "started\n";
    assert_eq!(run(&pod.kubectl(true, &["logs", "app"])).success(), line);
    let mut follower = Process::spawn(&pod.kubectl(true, &["logs", "--follow", "app"]));
    follower.until_prints(line);
    assert!(follower.is_running());
}
