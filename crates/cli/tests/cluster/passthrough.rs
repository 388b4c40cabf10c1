//! What is not merged passes through unchanged, and streams.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;

use corral_testkit::{Client, Node, PATIENCE, Process, Tool, free_port, run, tool};
use serde_json::json;

use crate::encodings::{JSON, PROTOBUF};
use crate::gateway;
use crate::tenant::{Tenant, from_now, maps};

#[test]
fn discovery_reads_and_refusals_are_the_servers_own() {
    let tenant = Tenant::new(1);
    tenant.write(0, "map");
    let proxy = tenant.proxy(&[]);
    let ours = maps(&tenant.namespaces[0]);
    let paths = [
        "/version".into(),
        "/api/v1".into(),
        "/openapi/v3/apis/apps/v1".into(),
        "/api/v1/nodes/none".into(),
        format!("{ours}/map"),
        format!("{ours}/absent"),
        format!("{}/theirs", maps(&tenant.outside)),
    ];
    for client in [proxy.client.clone(), proxy.client.http2()] {
        for (path, accept) in paths
            .iter()
            .map(|path| (path, JSON))
            .chain([(&paths[4], PROTOBUF), (&paths[4], "application/yaml")])
        {
            let [through, direct] = [&client, &tenant.user.client]
                .map(|client| client.request("GET", path).header("accept", accept).send());
            assert_eq!(through.status, direct.status, "{through:?}");
            assert_eq!(
                through.header("content-type"),
                direct.header("content-type")
            );
            assert!(through.body == direct.body, "{through:?}\n{direct:?}");
        }
    }
}

#[test]
fn writes_and_namespaced_watches_pass_through() {
    let tenant = Tenant::new(1);
    let proxy = tenant.proxy(&[]);
    let path = maps(&tenant.namespaces[0]);
    for client in [proxy.client.clone(), proxy.client.http2()] {
        let mut watch = client.watch(&from_now(&client, &path));
        let large =
            json!({"metadata": {"name": "large"}, "data": {"text": "x".repeat(900_000)}, "odd": 1});
        let created = client.post(&path, &large);
        assert_eq!(
            (created.status, &created.json()["data"]),
            (201, &large["data"])
        );
        assert!(
            created.header("warning").contains("odd"),
            "{:?}",
            created.headers
        );
        client
            .patch(
                &format!("{path}/large"),
                &json!({"data": {"text": "small"}}),
            )
            .ok();
        client.delete(&format!("{path}/large")).ok();
        assert_eq!(
            [(); 3].map(|()| watch.change()["type"].take()),
            ["ADDED", "MODIFIED", "DELETED"]
        );
        assert_eq!(client.post(&maps(&tenant.outside), &large).status, 403);
    }
}

struct Pod {
    namespace: String,
    client: Client,
    _server: Process,
    _node: Node<'static>,
}

impl Pod {
    /// One behind a proxy, then one behind a gateway.
    fn each() -> impl Iterator<Item = Self> {
        [false, true].into_iter().map(|shared| {
            let tenant = Tenant::new(1);
            let (client, server) = if shared {
                let gateway = gateway::start(tenant.lab, json!({}));
                (gateway.client(&tenant.user), gateway.process)
            } else {
                let proxy = tenant.proxy(&[]);
                (proxy.client, proxy.process)
            };
            let (node, namespace) = (Node::start(tenant.lab), tenant.namespaces[0].clone());
            node.run_pod(&namespace, "app");
            Self {
                namespace,
                client,
                _server: server,
                _node: node,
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
            &pod.kubectl(websockets, &["exec", "-i", "app", "--", "cat", "-n"]),
            &input,
        )
        .wait();
        assert_protocol(&exec.stderr, websockets);
        assert!(exec.success() == format!("exec cat -n in {}/app\n{input}", pod.namespace));

        let failed = run(&pod.kubectl(websockets, &["exec", "app", "--", "fail"]));
        assert_eq!(failed.status.code(), Some(7), "{failed:?}");

        let attach = Process::spawn_with_input(
            &pod.kubectl(websockets, &["attach", "-i", "app"]),
            "hello\n",
        )
        .wait();
        assert_protocol(&attach.stderr, websockets);
        assert_eq!(
            attach.success(),
            format!("attached to {}/app\nhello\n", pod.namespace)
        );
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
                &format!("{port}:80"),
            ],
        ));
        forward.until_prints("Forwarding from");
        let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(b"ping\n").unwrap();
        let lines: Vec<String> = BufReader::new(socket)
            .lines()
            .take(2)
            .map(Result::unwrap)
            .collect();
        assert_eq!(
            lines,
            [format!("port 80 of {}/app", pod.namespace), "ping".into()]
        );
        assert_protocol(&forward.stderr(), websockets);
    }
}

#[test]
fn followed_logs_arrive_while_the_stream_is_open() {
    Pod::each().for_each(follow_logs);
}

fn follow_logs(pod: Pod) {
    let line = format!("log of {}/app\n", pod.namespace);
    assert_eq!(run(&pod.kubectl(true, &["logs", "app"])).success(), line);
    let mut follower = Process::spawn(&pod.kubectl(true, &["logs", "--follow", "app"]));
    follower.until_prints(&line);
    assert!(follower.is_running());
}
