//! The proxy holds no right that its caller lacks, and outlives the rotation of tokens.

use corral_testkit::{
    Client, Credential, Front, Informer, Lab, Mode, Proxy, eventually_eq, object_key, objects_in,
    scratch_file,
};
use serde_json::json;

use crate::tenant::{ALL_MAPS, BINARY, Tenant, from_now, maps, version, watch_from};

fn with_token(proxy: &Proxy, token: &str) -> Client {
    Client::new(
        proxy.client.endpoint.clone(),
        Credential::Token(token.into()),
    )
}

#[track_caller]
fn assert_unauthorized(client: &Client, tenant: &Tenant) {
    let watch = format!("{ALL_MAPS}?watch=true&timeoutSeconds=1");
    for path in [
        "/api",
        ALL_MAPS,
        &watch,
        "/api/v1/namespaces",
        &maps(&tenant.namespaces[0]),
    ] {
        for reply in [client.get(path), client.http2().get(path)] {
            assert_eq!(
                (reply.status, &reply.json()["code"]),
                (401, &json!(401)),
                "{reply:?}"
            );
        }
    }
}

#[test]
fn with_its_own_credentials_the_proxy_takes_only_the_token_that_it_made() {
    let tenant = Tenant::new(2);
    let (proxy, front) = tenant.proxy_behind_front(&[]);
    let Credential::Token(own) = &proxy.client.credential else {
        panic!("no token")
    };
    assert_ne!(own, tenant.user.token());
    assert_unauthorized(
        &Client::new(proxy.client.endpoint.clone(), Credential::None),
        &tenant,
    );
    for wrong in [
        "wrong",
        "",
        &own[..own.len() - 1],
        &format!("{own}0"),
        tenant.user.token(),
    ] {
        assert_unauthorized(&with_token(&proxy, wrong), &tenant);
    }
    assert!(front.seen("configmaps").is_empty());

    proxy.client.get(ALL_MAPS).ok();
    let bearer = format!("Bearer {}", tenant.user.token());
    assert!(
        front
            .seen("configmaps")
            .iter()
            .all(|seen| seen.headers["authorization"] == bearer)
    );
}

/// The proxy's own kubeconfig is an admin's, by token and by certificate, to make any borrowing show.
#[test]
fn with_the_callers_credentials_each_caller_gets_their_own_view_and_never_the_proxys() {
    let tenant = Tenant::new(2);
    let (lab, keys) = (tenant.lab, tenant.write_everywhere("map"));
    let (colleague, stranger) = (lab.user(), lab.user());
    lab.grant(&colleague, &tenant.namespaces[1], "view");
    for own in [
        lab.admin(),
        &lab.certificate_user(Some("system:masters")).client,
    ] {
        let proxy = tenant.proxy_as(own, &["--credentials", "caller", "--on-forbidden", "skip"]);
        assert!(matches!(proxy.client.credential, Credential::None));
        let list = |token: &str| with_token(&proxy, token).get(ALL_MAPS);
        assert_eq!(objects_in(&list(tenant.user.token()).ok()), keys);
        assert_eq!(objects_in(&list(colleague.token()).ok()), keys[1..]);
        assert_eq!(list(stranger.token()).status, 403);
        assert_eq!(
            with_token(&proxy, stranger.token())
                .get(&maps(&tenant.outside))
                .status,
            403
        );
        assert_unauthorized(&proxy.client, &tenant);
        assert_unauthorized(&with_token(&proxy, "wrong"), &tenant);
    }
}

#[test]
fn a_callers_impersonation_is_for_the_server_to_allow() {
    let tenant = Tenant::new(2);
    let keys = tenant.write_everywhere("map");
    let helper = tenant.lab.user();
    tenant.lab.grant(&helper, &tenant.namespaces[0], "view");
    let list_as = |proxy: &Proxy, name: &str| {
        proxy
            .client
            .request("GET", ALL_MAPS)
            .header("impersonate-user", name)
            .send()
    };
    assert_eq!(list_as(&tenant.proxy(&[]), &helper.name).status, 403);
    let admins = tenant.proxy_as(tenant.lab.admin(), &["--on-forbidden", "skip"]);
    assert_eq!(objects_in(&admins.client.get(ALL_MAPS).ok()), keys);
    assert_eq!(objects_in(&list_as(&admins, &helper.name).ok()), keys[..1]);
}

#[test]
fn a_rotated_token_file_brings_no_401_and_no_relist() {
    let lab = Lab::shared();
    let home = lab.namespace("home");
    let tenant = Tenant::of(lab, lab.service_account(&home, "robot"), 2);
    // The first token lasts only as long as this Secret.
    let secrets = format!("/api/v1/namespaces/{home}/secrets");
    lab.admin()
        .post(&secrets, &json!({"metadata": {"name": "anchor"}}))
        .ok();
    let request = json!({"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": "anchor"}}});
    let issued = lab
        .admin()
        .post(
            &format!("/api/v1/namespaces/{home}/serviceaccounts/robot/token"),
            &request,
        )
        .ok();
    let first = issued["status"]["token"].as_str().unwrap();

    let (file, front) = (scratch_file("token", first), Front::start(lab.endpoint()));
    let mut config = tenant.user.client.at(front.endpoint()).kubeconfig_json();
    config["users"][0]["user"] = json!({"tokenFile": file});
    let mut command = tenant.user.client.command(BINARY);
    command
        .args(["proxy", "--namespaces", &tenant.scope()])
        .env("KUBECONFIG", scratch_file("config", config.to_string()));
    let proxy = Proxy::launch(command);
    let informer = Informer::start(&proxy.client, Mode::USUAL);

    std::fs::rename(scratch_file("token", tenant.user.token()), &file).unwrap();
    lab.admin().delete(&format!("{secrets}/anchor")).ok();
    let old = Client::new(lab.endpoint().clone(), Credential::Token(first.into()));
    eventually_eq("the first token to lapse", || old.get("/api").status, 401);

    proxy
        .client
        .post(
            &maps(&tenant.namespaces[0]),
            &json!({"metadata": {"name": "written"}}),
        )
        .ok();
    proxy.client.get(ALL_MAPS).ok();
    front.cut();
    tenant.write_everywhere("after");
    informer.converge(lab, &tenant.namespaces);
    assert_eq!(informer.lists(), 1);
}

/// Only the ledger knows that `late` is still owed, so it must be found under the new token too.
#[test]
fn a_caller_who_resumes_with_a_new_token_is_the_same_caller() {
    let lab = Lab::shared();
    let home = lab.namespace("home");
    let tenant = Tenant::of(lab, lab.service_account(&home, "robot"), 2);
    let (proxy, front) = tenant.proxy_behind_front(&["--credentials", "caller"]);
    let before = with_token(&proxy, tenant.user.token());
    let mut watch = before.watch(&from_now(&before, ALL_MAPS));
    front.hold(&tenant.namespaces[0]);
    tenant.write(0, "late");
    tenant.write(1, "overtakes");
    let last = version(&watch.change()["object"]);
    drop(watch);

    let path = format!("/api/v1/namespaces/{home}/serviceaccounts/robot/token");
    let renewed = lab
        .admin()
        .post(&path, &json!({"spec": {"expirationSeconds": 7200}}))
        .ok();
    let mut resumed = with_token(&proxy, renewed["status"]["token"].as_str().unwrap())
        .watch(&watch_from(ALL_MAPS, &last));
    front.heal();
    tenant.write(0, "sentinel");
    let event = resumed.change();
    if object_key(&event["object"]) != tenant.key(0, "late") {
        crate::tenant::assert_gone(&event);
    }
}
