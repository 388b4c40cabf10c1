//! Large requests, slow ones, and crowds of connections that do nothing.

use std::io::{Read, Write};
use std::net::TcpStream;

use corral_testkit::{
    Client, Credential, Endpoint, Front, PATIENCE, Proxy, eventually, with_ulimit,
};
use serde_json::json;

use super::capped;
use crate::tenant::{ALL_MAPS, BINARY, Tenant, from_now, maps};

/// A proxy that forwards callers' tokens, with 256 MiB and 1,024 descriptors.
fn proxy(tenant: &Tenant) -> (Proxy, Client) {
    proxy_of(tenant, tenant.lab.endpoint())
}

fn proxy_of(tenant: &Tenant, server: &Endpoint) -> (Proxy, Client) {
    let mut command = tenant.user.client.at(server).command(BINARY);
    command.args([
        "proxy",
        "--credentials",
        "caller",
        "--namespaces",
        &tenant.scope(),
    ]);
    let proxy = Proxy::launch(with_ulimit("-n 1024", &capped(256, &command)));
    let client = tenant.user.client.at(&proxy.client.endpoint);
    (proxy, client)
}

/// The head of a POST whose body is to have `length` bytes.
fn post(tenant: &Tenant, length: usize) -> String {
    let (path, token) = (maps(&tenant.namespaces[0]), tenant.user.token());
    format!(
        "POST {path} HTTP/1.1\r\nHost: x\r\nConnection: close\r\nAuthorization: Bearer {token}\r\n\
         Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n"
    )
}

/// All that comes until the proxy closes the connection, which it must.
#[track_caller]
fn last_words(mut stream: impl Read) -> String {
    let mut words = Vec::new();
    if let Err(error) = stream.read_to_end(&mut words) {
        assert_ne!(
            error.kind(),
            std::io::ErrorKind::WouldBlock,
            "it is still open"
        );
    }
    String::from_utf8_lossy(&words).into()
}

#[test]
fn a_long_token_hundreds_of_groups_and_the_largest_object_pass() {
    let tenant = Tenant::new(2);
    let (_proxy, client) = proxy(&tenant);
    let admin = tenant.lab.admin().at(&client.endpoint);
    let stranger = Client::new(
        client.endpoint.clone(),
        Credential::Token("t".repeat(64 << 10)),
    );
    let servers_own = stranger.at(tenant.lab.endpoint()).get("/api").json();
    for (admin, stranger) in [(admin.http2(), stranger.http2()), (admin, stranger)] {
        assert_eq!(stranger.get("/api").json(), servers_own);
        let mut request =
            admin.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews");
        for number in 0..300 {
            request = request.header("impersonate-group", &format!("{number:0>200}"));
        }
        let request = request
            .header("impersonate-user", "somebody")
            .header("x-token", &"t".repeat(64 << 10));
        let review = request.body("application/json", "{}").send().ok();
        // The last is system:authenticated.
        assert_eq!(
            review["status"]["userInfo"]["groups"]
                .as_array()
                .unwrap()
                .len(),
            301
        );
    }

    // Each of these bytes takes six in JSON.
    let text = "\u{1}".repeat(520_000);
    let mut watch = client.watch(&from_now(&client, ALL_MAPS));
    let object = json!({"metadata": {"name": "large"}, "data": {"text": text}});
    client.post(&maps(&tenant.namespaces[0]), &object).ok();
    assert!(watch.change()["object"]["data"] == object["data"]);
    assert!(client.get(ALL_MAPS).ok()["items"][0]["data"] == object["data"]);
}

#[test]
fn oversized_heads_and_bodies_are_refused_with_their_codes() {
    let tenant = Tenant::new(1);
    let (_proxy, client) = proxy(&tenant);
    let padding = "p".repeat(260 << 10);
    let reply = client
        .http2()
        .request("GET", "/api")
        .header("x-padding", &padding)
        .send();
    assert_eq!(reply.status, 431);
    for (head, code) in [
        (format!("GET /api HTTP/1.1\r\nX: {padding}{padding}"), "431"),
        (
            format!("GET /api HTTP/1.1\r\n{}\r\n", "X: y\r\n".repeat(2001)),
            "431",
        ),
        (
            format!("GET /api?{} HTTP/1.1\r\n\r\n", &padding[..1 << 16]),
            "414",
        ),
    ] {
        let mut stream = client.endpoint.connect();
        // The refusal may come before all is written.
        _ = stream.write_all(head.as_bytes());
        stream.conn.read_tls(&mut stream.sock).unwrap();
        stream.conn.process_new_packets().unwrap();
        let words = last_words(&mut stream);
        assert!(words.contains(code), "{words}");
    }
    let request = client.request("POST", &maps(&tenant.namespaces[0]));
    assert_eq!(
        request
            .body("application/json", vec![b' '; 4 << 20])
            .send()
            .status,
        413
    );
}

#[test]
fn slow_handshakes_heads_and_small_bodies_are_cut_but_no_quiet_watch_or_long_upload() {
    let tenant = Tenant::new(1);
    // The front waits for a body for ever, and the API server for only 34 s.
    let front = Front::start(tenant.lab.endpoint());
    let (_proxy, client) = proxy_of(&tenant, front.endpoint());
    let mut watch = client.watch(&from_now(&client, ALL_MAPS));
    let begin = |text: &str| {
        let mut stream = client.endpoint.connect();
        stream.write_all(text.as_bytes()).unwrap();
        stream
    };
    let object = r#"{"metadata": {"name": "slow"}}"#;
    let mut upload = begin(&(post(&tenant, (1 << 20) + object.len()) + &" ".repeat(1 << 20)));
    let mute = TcpStream::connect(client.endpoint.address()).unwrap();
    mute.set_read_timeout(Some(PATIENCE)).unwrap();
    let [no_request, half_a_head, half_a_body] =
        ["", "GET /api HTTP/1.1\r\nHo", &post(&tenant, 10)].map(begin);

    assert_eq!(
        [
            last_words(mute),
            last_words(no_request),
            last_words(half_a_head)
        ],
        [""; 3]
    );
    let words = last_words(half_a_body);
    assert!(
        words.contains("408") && words.contains("did not arrive"),
        "{words}"
    );
    upload.write_all(object.as_bytes()).unwrap();
    assert!(last_words(upload).starts_with("HTTP/1.1 201"));
    assert_eq!(watch.change()["object"]["metadata"]["name"], "slow");
}

#[test]
fn more_half_open_connections_than_descriptors_starve_nobody() {
    let tenant = Tenant::new(2);
    let (proxy, client) = proxy(&tenant);
    let mut watch = client.watch(&from_now(&client, ALL_MAPS));
    // Together these heads are more than the proxy's memory.
    let head = format!("GET /api HTTP/1.1\r\nX: {}", "p".repeat(240 << 10));
    let crowd = Vec::from_iter((0..1200).map(|_| {
        let mut stream = client.endpoint.connect();
        stream.write_all(head.as_bytes()).unwrap();
        stream
    }));
    client.at(&client.endpoint).get(ALL_MAPS).ok();
    tenant.write(1, "still-watched");
    assert_eq!(
        watch.change()["object"]["metadata"]["name"],
        "still-watched"
    );
    assert!(!proxy.log().contains("cannot accept"), "{}", proxy.log());
    let descriptors = || {
        std::fs::read_dir(format!("/proc/{}/fd", proxy.process.id()))
            .unwrap()
            .count()
    };
    drop(crowd);
    eventually("the crowd to be gone", || {
        (descriptors() < 50).then_some(())
    });
}
