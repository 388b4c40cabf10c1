//! What an operator relies on: a stable state folder, health, metrics, a clean drain and safe logs.

use std::os::unix::fs::PermissionsExt;

use corral_testkit::{
    Client, Credential, Proxy, Signal, eventually, eventually_eq, free_port, objects_in,
};
use serde_json::{Value, json};

use crate::tenant::{ALL_MAPS, BINARY, Tenant, from_now, maps};

fn health_address() -> (String, Client) {
    let address = format!("127.0.0.1:{}", free_port());
    let client = Client::plain(&address);
    (address, client)
}

#[test]
fn a_restart_on_the_same_folder_keeps_the_ca_token_and_port() {
    let tenant = Tenant::new(2);
    let keys = tenant.write_everywhere("map");
    let mut command = tenant.user.client.command(BINARY);
    command.args(["proxy", "--namespaces", &tenant.scope()]);
    let mut proxy = Proxy::launch(command);
    let (kubeconfig, ca) = (
        proxy.state_dir().join("kubeconfig"),
        proxy.state_dir().join("ca.crt"),
    );
    assert_eq!(
        std::fs::metadata(&kubeconfig).unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert!(
        std::fs::read_to_string(ca)
            .unwrap()
            .contains(proxy.client.endpoint.ca.trim())
    );
    assert!(proxy.client.endpoint.url.starts_with("https://127.0.0.1:"));

    let before = std::fs::read_to_string(&kubeconfig).unwrap();
    let old = proxy.client.at(&proxy.client.endpoint);
    proxy.restart();
    assert_eq!(std::fs::read_to_string(&kubeconfig).unwrap(), before);
    tenant.write_in(&tenant.outside, "moves-the-version");
    assert_eq!(objects_in(&old.get(ALL_MAPS).ok()), keys);
}

#[test]
fn health_and_metrics_are_on_their_own_address_and_name_no_user_or_namespace() {
    let tenant = Tenant::new(2);
    let (address, health) = health_address();
    let proxy = tenant.proxy(&["--health-listen", &address]);
    assert_eq!(health.get("/healthz").status, 200);
    eventually_eq("readiness", || health.get("/readyz").status, 200);
    assert_eq!(health.get(ALL_MAPS).status, 404);

    let requests = || -> f64 {
        let text = health.get("/metrics").text();
        let counters = text.lines().filter(|line| {
            !line.starts_with('#') && line.contains("requests_total") && !line.contains("upstream")
        });
        counters
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    };
    let before = requests();
    for _ in 0..5 {
        proxy.client.get(ALL_MAPS).ok();
        proxy.client.get(&maps(&tenant.namespaces[0])).ok();
    }
    eventually("ten requests to be counted", || {
        (requests() >= before + 10.0).then_some(())
    });
    let metrics = health.get("/metrics").text();
    assert!(
        metrics.contains("# TYPE")
            && !metrics.contains(&tenant.namespaces[0])
            && !metrics.contains(&tenant.user.name),
        "{metrics}"
    );
}

#[test]
fn sigterm_finishes_requests_ends_watches_cleanly_and_exits_0() {
    let tenant = Tenant::new(2);
    let (address, health) = health_address();
    // Longer than the lab's patience: the test fails if the proxy just waits it out.
    let (mut proxy, front) =
        tenant.proxy_behind_front(&["--health-listen", &address, "--drain-timeout", "600s"]);
    let client = proxy.client.clone();
    let watches =
        [ALL_MAPS, &maps(&tenant.namespaces[0])].map(|path| client.watch(&from_now(&client, path)));
    front.hold("serviceaccounts");
    std::thread::scope(|threads| {
        let list = threads.spawn(|| client.get("/api/v1/serviceaccounts").ok());
        eventually("the list to start", || front.seen("serviceaccounts").pop());
        proxy.process.signal(Signal::TERM);
        eventually_eq("readiness to end", || health.get("/readyz").status, 503);
        front.heal();
        assert_eq!(
            objects_in(&list.join().unwrap()),
            [tenant.key(0, "default"), tenant.key(1, "default")]
        );
    });
    for mut watch in watches {
        assert_eq!(watch.next(), None);
        assert!(!watch.was_cut());
    }
    assert_eq!(proxy.process.wait().success(), "");
}

#[test]
fn a_request_that_never_ends_holds_the_drain_only_until_its_timeout() {
    let tenant = Tenant::new(1);
    let (mut proxy, front) = tenant.proxy_behind_front(&["--drain-timeout", "1s"]);
    let client = proxy.client.clone();
    front.hold("serviceaccounts");
    let stuck =
        std::thread::spawn(move || client.request("GET", "/api/v1/serviceaccounts").try_send());
    eventually("the list to start", || front.seen("serviceaccounts").pop());
    proxy.process.signal(Signal::TERM);
    proxy.process.wait().success();
    assert!(
        stuck
            .join()
            .unwrap()
            .map_or(true, |reply| reply.status >= 500)
    );
}

#[test]
fn json_logs_are_one_object_a_line_and_hold_no_token_or_secret() {
    let tenant = Tenant::new(2);
    for mode in ["own", "caller"] {
        let mut proxy = tenant.proxy(&[
            "--credentials",
            mode,
            "--log-format",
            "json",
            "--log-level",
            "trace",
        ]);
        let token = match &proxy.client.credential {
            Credential::Token(token) => token.clone(),
            _ => tenant.user.token().into(),
        };
        let [client, intruder] = [&token, "mistyped-token"].map(|token| {
            Client::new(
                proxy.client.endpoint.clone(),
                Credential::Token(token.into()),
            )
        });
        let secret = json!({"metadata": {"name": mode}, "stringData": {"key": "classified-text"}});
        let created = client
            .post(
                &format!("/api/v1/namespaces/{}/secrets", tenant.namespaces[0]),
                &secret,
            )
            .ok();
        client.http2().get("/api/v1/secrets").ok();
        client.watch("/api/v1/secrets?watch=true").change();
        assert_eq!(client.get("/api/v1/nodes").status, 403);
        assert_eq!(intruder.get(ALL_MAPS).status, 401);
        proxy.process.signal(Signal::TERM);

        let log = proxy.process.wait().stderr;
        assert!(log.contains("/api/v1/secrets"), "{log}");
        for line in log.lines() {
            assert!(
                serde_json::from_str::<Value>(line).is_ok_and(|entry| entry["level"].is_string()),
                "{line}"
            );
        }
        for private in [
            &token,
            tenant.user.token(),
            "mistyped-token",
            "classified-text",
            created["data"]["key"].as_str().unwrap(),
        ] {
            assert!(!log.contains(private), "{private} is in the log");
        }
    }
}
