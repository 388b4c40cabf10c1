//! Credentials renew themselves, once, and stay out of errors.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use corral_upstream::{Anonymous, Client};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::server::{HTTP2, Server, header, reply, text};

const API: &str = "client.authentication.k8s.io/v1";

/// Answers with the credential that it was sent; with 401 if that ends in `refused`.
async fn echo(refused: &'static str) -> Server {
    Server::start(HTTP2, move |request| {
        let sent = header(request, "authorization");
        reply(if sent.ends_with(refused) { 401 } else { 200 }, sent)
    })
    .await
}

/// A user whose plugin prints `status`, with `%s` as the number of the run.
fn plugin(server: &Server, status: Value) -> Value {
    let script = r#"echo "$KUBERNETES_EXEC_INFO" >> "$0"; printf "$OUTPUT" $(wc -l < "$0")"#;
    let output = json!({"apiVersion": API, "kind": "ExecCredential", "status": status});
    json!({"exec": {
        "apiVersion": API, "interactiveMode": "Never", "provideClusterInfo": true,
        "command": "sh", "args": ["-c", script, server.path("runs")],
        "env": [{"name": "OUTPUT", "value": output.to_string().replace("\\n", "\\\\n")}],
    }})
}

#[tokio::test]
async fn a_token_file_is_followed_and_a_gap_keeps_the_last_token() {
    let server = echo("none").await;
    server.write("token", "first\n");
    let client = server.client(json!({"tokenFile": "token"}));
    assert_eq!(text(&client, "/").await, "Bearer first");
    for content in ["the-second", ""] {
        server.write("token", content);
        assert_eq!(text(&client, "/").await, "Bearer the-second");
    }
}

#[tokio::test]
async fn many_requests_that_get_401_run_the_plugin_once_more() {
    let server = echo("t1").await;
    let client = server.client(plugin(&server, json!({"token": "t%s"})));
    let ask = |client: Client| async move { text(&client, "/").await };
    let answers = JoinSet::from_iter((0..20).map(|_| ask(client.clone())));
    assert_eq!(answers.join_all().await, ["Bearer t2"; 20]);

    let runs = std::fs::read_to_string(server.path("runs")).unwrap();
    let info: Value = serde_json::from_str(runs.lines().last().unwrap()).unwrap();
    assert_eq!(
        (runs.lines().count(), &info["spec"]["interactive"]),
        (2, &json!(false))
    );
    assert_eq!(
        info["spec"]["cluster"]["server"],
        format!("https://{}", server.address)
    );
}

#[tokio::test]
async fn an_expired_token_is_renewed_before_it_is_sent() {
    let server = echo("none").await;
    let status = json!({"token": "t%s", "expirationTimestamp": "2020-01-01T00:00:00Z"});
    let client = server.client(plugin(&server, status));
    assert_eq!(
        [text(&client, "/").await, text(&client, "/").await],
        ["Bearer t1", "Bearer t2"]
    );
}

#[tokio::test]
async fn a_new_client_certificate_gets_a_new_connection() {
    let server = echo("none").await;
    let issue = || {
        let pair = rcgen::generate_simple_self_signed([]).unwrap();
        std::fs::write(
            server.path("new"),
            pair.cert.pem() + &pair.signing_key.serialize_pem(),
        )
        .unwrap();
        std::fs::rename(server.path("new"), server.path("user.pem")).unwrap();
    };
    issue();
    let client = server.client(json!({"client-certificate": "user.pem", "client-key": "user.pem"}));
    for expected in [1, 2] {
        text(&client, "/").await;
        text(&client, "/").await;
        assert_eq!(server.connections(), expected);
        issue();
    }
}

#[tokio::test]
async fn a_plugin_that_fails_is_named_and_not_quoted() {
    let server = echo("none").await;
    for (command, script, words) in [
        ("sh", "echo s3cr3t", "ExecCredential"),
        ("sh", "echo s3cr3t; exit 3", "exit status: 3"),
        ("./absent", "", "not installed. Get it."),
    ] {
        let exec = json!({"apiVersion": API, "interactiveMode": "Never", "command": command, "args": ["-c", script], "installHint": "Get it."});
        let fault = server
            .client(json!({"exec": exec}))
            .read("/", "*/*", false)
            .await
            .unwrap_err();
        assert!(
            fault.message.contains(words) && !fault.message.contains("s3cr3t"),
            "{fault}"
        );
    }
}

#[tokio::test]
async fn a_callers_client_never_falls_back_on_the_configurations_user() {
    let server = echo("wrong").await;
    let upstream = Anonymous::new(&server.config(json!({}), json!({"token": "own"})));
    let caller = upstream.for_caller("Bearer wrong".parse().unwrap());
    assert_eq!(text(&caller, "/").await, "Bearer wrong");
    assert_eq!(text(&upstream.client(), "/").await, "");
}

fn id_token(expires: u64) -> String {
    format!(
        "e30.{}.x",
        BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expires}).to_string())
    )
}

#[tokio::test]
async fn an_expired_oidc_token_is_refreshed_once_and_saved() {
    let (old, new) = (id_token(1), id_token(1 << 36));
    let (granted, refreshes) = (
        json!({"id_token": new, "refresh_token": "second"}),
        AtomicUsize::new(0),
    );
    let issuer = Server::start(HTTP2, move |request| match request.uri().path() {
        "/realm/.well-known/openid-configuration" => {
            let url = format!("https://{}/token", request.uri().authority().unwrap());
            reply(200, json!({"token_endpoint": url}).to_string())
        }
        "/token"
            if header(request, "authorization") == "Basic dTpw"
                && refreshes.fetch_add(1, SeqCst) == 0 =>
        {
            reply(200, granted.to_string())
        }
        _ => reply(400, ""),
    })
    .await;
    let server = echo("none").await;
    let client = server.client(json!({"auth-provider": {"name": "oidc", "config": {
        "idp-issuer-url": format!("https://{}/realm", issuer.address),
        "idp-certificate-authority": issuer.path("ca.crt"),
        "client-id": "u", "client-secret": "p", "id-token": old, "refresh-token": "first",
    }}}));
    let saved = || std::fs::read_to_string(server.path("config")).unwrap();
    let before = saved();
    assert_eq!(text(&client, "/").await, format!("Bearer {new}"));
    assert_eq!(
        saved(),
        before
            .replace(&old, &new)
            .replace("\"first\"", "\"second\"")
    );
    assert_eq!(
        text(&Client::own(&server.reload()), "/").await,
        format!("Bearer {new}")
    );
}
