//! Every kind of kubeconfig that kubectl takes works. kubectl itself vouches for each one.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use corral_testkit::{
    Credential, Front, FrontOptions, Lab, Proxy, Tool, objects_in, run, scratch_file, tool,
};
use serde_json::{Value, json};

use crate::tenant::{ALL_MAPS, BINARY, Tenant};

/// Checks that kubectl and the proxy both act as the tenant when `set_up` prepares their command.
#[track_caller]
fn assert_works_with(tenant: &Tenant, set_up: impl Fn(&mut Command)) {
    let keys = tenant.write_everywhere("map");
    let mut kubectl = tenant.user.client.command(tool(Tool::Kubectl));
    set_up(kubectl.args(["auth", "whoami"]));
    assert!(run(&kubectl).success().contains(&tenant.user.name));

    let mut command = tenant.user.client.command(BINARY);
    set_up(command.args(["proxy", "--namespaces", &tenant.scope()]));
    let proxy = Proxy::launch(command);
    assert_eq!(objects_in(&proxy.client.get(ALL_MAPS).ok()), keys);
    assert_eq!(proxy.client.get("/api/v1/nodes").status, 403);
}

#[track_caller]
fn assert_works(tenant: &Tenant, config: &Value) {
    assert_file_works(tenant, &scratch_file("config", config.to_string()));
}

#[track_caller]
fn assert_file_works(tenant: &Tenant, path: &Path) {
    assert_works_with(tenant, |command| {
        command
            .arg("--kubeconfig")
            .arg(path)
            .env("KUBECONFIG", "/nonexistent");
    });
}

fn with_user(tenant: &Tenant, user: Value) -> Value {
    let mut config = tenant.user.client.kubeconfig_json();
    config["users"][0]["user"] = user;
    config
}

/// A kubeconfig whose exec plugin prints `status`, which it gets from its environment.
fn with_plugin(tenant: &Tenant, status: Value) -> Value {
    let api = "client.authentication.k8s.io/v1";
    let output = json!({"apiVersion": api, "kind": "ExecCredential", "status": status});
    let exec = json!({
        "apiVersion": api, "interactiveMode": "Never",
        "command": "sh", "args": ["-c", r#"printf %s "$OUTPUT""#],
        "env": [{"name": "OUTPUT", "value": output.to_string()}],
    });
    with_user(tenant, json!({"exec": exec}))
}

#[test]
fn a_client_certificate_works_inline_in_relative_files_and_from_a_plugin() {
    let tenant = Tenant::of(Lab::shared(), Lab::shared().certificate_user(None), 2);
    let Credential::Certificate(pair) = &tenant.user.client.credential else {
        unreachable!()
    };
    assert_works(&tenant, &tenant.user.client.kubeconfig_json());
    assert_works(
        &tenant,
        &with_plugin(
            &tenant,
            json!({"clientCertificateData": pair.certificate, "clientKeyData": pair.key}),
        ),
    );

    let mut config = with_user(
        &tenant,
        json!({"client-certificate": "user.crt", "client-key": "./user.key"}),
    );
    config["clusters"][0]["cluster"] =
        json!({"server": tenant.lab.endpoint().url, "certificate-authority": "ca.crt"});
    let path = scratch_file("config", config.to_string());
    for (name, text) in [
        ("user.crt", &pair.certificate),
        ("user.key", &pair.key),
        ("ca.crt", &tenant.lab.endpoint().ca),
    ] {
        std::fs::write(path.with_file_name(name), text).unwrap();
    }
    assert_file_works(&tenant, &path);
}

#[test]
fn a_token_works_from_a_file_and_from_a_plugin() {
    let tenant = Tenant::new(2);
    let file = scratch_file("token", format!("{}\n", tenant.user.token()));
    assert_works(&tenant, &with_user(&tenant, json!({"tokenFile": file})));
    assert_works(
        &tenant,
        &with_plugin(&tenant, json!({"token": tenant.user.token()})),
    );
}

#[test]
fn yaml_works_as_kubectl_writes_it_and_as_windows_saves_it() {
    let tenant = Tenant::new(1);
    let yaml = tenant
        .user
        .client
        .kubectl(&["config", "view", "--raw"])
        .success();
    assert_file_works(&tenant, &scratch_file("config", &yaml));
    let saved = format!("\u{feff}# Ours\n{yaml}").replace('\n', "\r\n");
    assert_file_works(&tenant, &scratch_file("config", saved));
}

#[test]
fn several_files_merge_with_the_first_winning_and_a_context_can_be_chosen() {
    let tenant = Tenant::new(2);
    let ours = tenant.user.client.kubeconfig_json();
    let first = json!({"users": ours["users"], "current-context": "broken"});
    let mut second = tenant.lab.admin().kubeconfig_json();
    let broken = json!({"name": "broken", "context": {"cluster": "absent", "user": "lab"}});
    second["contexts"].as_array_mut().unwrap().push(broken);
    let [first, second] = [first, second].map(|config| scratch_file("config", config.to_string()));
    let list = format!("{}:/nonexistent::{}", first.display(), second.display());
    assert_works_with(&tenant, |command| {
        command.env("KUBECONFIG", &list).args(["--context", "lab"]);
    });
}

#[test]
fn impersonation_works_by_flag_and_from_the_file() {
    let tenant = Tenant::new(2);
    let mut config = tenant.lab.admin().kubeconfig_json();
    assert_works_with(&tenant, |command| {
        command
            .env("KUBECONFIG", tenant.lab.admin().kubeconfig())
            .args(["--as", &tenant.user.name]);
    });
    config["users"][0]["user"]["as"] = json!(tenant.user.name);
    assert_works(&tenant, &config);
}

#[test]
fn a_certificate_for_another_name_works_with_tls_server_name_or_with_no_check() {
    let tenant = Tenant::new(2);
    let front = Front::with(
        tenant.lab.endpoint(),
        FrontOptions {
            host: "api.example.test",
            ..FrontOptions::default()
        },
    );
    let mut config = tenant.user.client.at(front.endpoint()).kubeconfig_json();
    config["clusters"][0]["cluster"]["tls-server-name"] = json!("api.example.test");
    assert_works(&tenant, &config);
    config["clusters"][0]["cluster"] =
        json!({"server": front.endpoint().url, "insecure-skip-tls-verify": true});
    assert_works(&tenant, &config);
}

/// An HTTP proxy that leads every CONNECT to `target`. Returns its URL and a count of tunnels.
fn connect_proxy(target: String) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let tunnels = Arc::new(AtomicUsize::new(0));
    let counter = tunnels.clone();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            assert!(head[0].starts_with("CONNECT "), "{head:?}");
            counter.fetch_add(1, Ordering::Relaxed);
            let server = TcpStream::connect(&target).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    (url, tunnels)
}

#[test]
fn proxy_url_is_the_way_to_a_server_that_cannot_be_reached_directly() {
    let tenant = Tenant::new(2);
    let (url, tunnels) = connect_proxy(tenant.lab.endpoint().address().into());
    let mut config = tenant.user.client.kubeconfig_json();
    let cluster = &mut config["clusters"][0]["cluster"];
    cluster["server"] = json!(format!("https://127.0.0.1:{}", corral_testkit::free_port()));
    cluster["proxy-url"] = json!(url);
    assert_works(&tenant, &config);
    assert!(tunnels.load(Ordering::Relaxed) >= 2);
}

#[test]
fn with_no_scope_flag_the_contexts_namespace_is_the_scope() {
    let tenant = Tenant::new(2);
    let keys = tenant.write_everywhere("map");
    let mut config = tenant.user.client.kubeconfig_json();
    config["contexts"][0]["context"]["namespace"] = json!(tenant.namespaces[1]);
    let mut command = tenant.user.client.command(BINARY);
    command
        .arg("proxy")
        .env("KUBECONFIG", scratch_file("config", config.to_string()));
    let proxy = Proxy::launch(command);
    assert_eq!(objects_in(&proxy.client.get(ALL_MAPS).ok()), keys[1..]);
    let mut kubectl = proxy.client.command(tool(Tool::Kubectl));
    kubectl.env("KUBECONFIG", proxy.state_dir().join("kubeconfig"));
    assert_eq!(
        run(kubectl.args(["get", "cm", "-o", "name"])).success(),
        "configmap/map\n"
    );
}

mod on_node {
    use corral_testkit::{Image, Node};

    use super::*;

    #[test]
    fn in_a_pod_the_service_account_and_its_namespace_are_used() {
        let (node, kubectl) = (Node::shared(), tool(Tool::Kubectl));
        let tenant = Tenant::of(&node.lab, node.lab.user(), 2);
        let (home, keys) = (&tenant.namespaces[0], tenant.write_everywhere("map"));
        let account = node.lab.service_account(home, "default");
        for namespace in &tenant.namespaces {
            node.lab.grant(&account, namespace, "view");
        }
        let image = Image::of(Path::new(BINARY)).unwrap();
        let image = image.with_program(&kubectl, &Image::usual_path(&kubectl));
        node.load("lab.test/both:1", &image.unwrap());
        let line = "run -- kubectl get configmaps -A --field-selector=metadata.name=map -o=json";
        let spec = json!({
            "restartPolicy": "Never",
            "volumes": [{"name": "tmp", "emptyDir": {}}],
            "containers": [{
                "name": "main",
                "image": "lab.test/both:1",
                "args": Vec::from_iter(line.split(' ')),
                "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
            }],
        });
        let pod = json!({"metadata": {"name": "run"}, "spec": spec});
        node.lab
            .admin()
            .post(&format!("/api/v1/namespaces/{home}/pods"), &pod)
            .ok();
        let pod = node.pod(home, "run");
        let (code, log) = (pod.exit_code("main"), pod.log("main"));
        assert_eq!(code, 0, "{log}");
        let list = serde_json::from_str(&log[log.find("{\n").unwrap()..]).unwrap();
        assert_eq!(objects_in(&list), keys[..1]);
    }
}
