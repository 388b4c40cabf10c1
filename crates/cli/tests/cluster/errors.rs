//! What stops the proxy from starting gives one clear message and exit status 2.

use std::net::TcpListener;

use corral_testkit::{
    Authority, Client, Credential, Endpoint, Lab, free_port, run, scratch_dir, scratch_file,
};

use crate::tenant::BINARY;

/// Runs `proxy` with `args`, and checks that its one message holds every one of `words`.
#[track_caller]
fn assert_refused(client: &Client, args: &[&str], words: &[&str]) {
    let state = scratch_dir();
    let output = run(client
        .command(BINARY)
        .args(["proxy", "--state-dir"])
        .arg(&state)
        .args(args));
    assert_eq!(
        (output.status.code(), output.stdout.as_str()),
        (Some(2), ""),
        "{output:?}"
    );
    let message = output.stderr.to_lowercase();
    assert_eq!(
        message
            .lines()
            .filter(|line| line.starts_with("error"))
            .count(),
        1,
        "{message}"
    );
    assert!(
        !message.contains("panicked")
            && !message.contains("backtrace")
            && message.lines().count() <= 10,
        "{message}"
    );
    for word in words {
        assert!(
            message.contains(&word.to_lowercase()),
            "no {word:?} in: {message}"
        );
    }
    assert!(!state.join("kubeconfig").exists());
}

#[test]
fn a_bad_flag_is_named() {
    let user = Lab::shared().user();
    for (args, word) in [
        (["--namespace-typo", "a"], "--namespace-typo"),
        (["--namespaces", "Not_A_Name"], "Not_A_Name"),
        (["--on-forbidden", "ignore"], "skip"),
        (["--credentials", "borrowed"], "caller"),
        (["--order-window", "soon"], "--order-window"),
        (["--listen", "nowhere"], "--listen"),
        (["--context", "absent"], "absent"),
        (["--as", "somebody"], "cannot impersonate"),
        (["--kubeconfig", "/dev/null"], "/dev/null"),
        (["--listen", ":0"], "loopback"),
        (
            ["--kubeconfig", "/nonexistent/config"],
            "/nonexistent/config",
        ),
    ] {
        assert_refused(&user.client, &args, &[word]);
    }
}

#[test]
fn a_malformed_kubeconfig_is_named() {
    let path = scratch_file("config", "clusters: [\n");
    let path = path.to_str().unwrap();
    assert_refused(
        &Lab::shared().user().client,
        &["--kubeconfig", path],
        &[path],
    );
}

#[test]
fn an_unreachable_or_untrusted_server_is_named() {
    let lab = Lab::shared();
    let address = format!("127.0.0.1:{}", free_port());
    let closed = Endpoint {
        url: format!("https://{address}"),
        ..lab.endpoint().clone()
    };
    assert_refused(&lab.user().client.at(&closed), &[], &[&address, "refused"]);
    let untrusted = Endpoint {
        ca: Authority::generate().certificate(),
        ..lab.endpoint().clone()
    };
    assert_refused(
        &lab.user().client.at(&untrusted),
        &[],
        &[untrusted.address(), "certificate"],
    );
}

#[test]
fn expired_credentials_are_called_that() {
    let lab = Lab::shared();
    let certificate = Credential::Certificate(lab.authority().expired_client("former"));
    for credential in [Credential::Token("lapsed".into()), certificate] {
        assert_refused(
            &Client::new(lab.endpoint().clone(), credential),
            &[],
            &["credentials", "expired"],
        );
    }
}

#[test]
fn a_taken_port_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for flag in ["--listen", "--health-listen"] {
        assert_refused(
            &Lab::shared().user().client,
            &[flag, &address],
            &[&address, "in use"],
        );
    }
}
