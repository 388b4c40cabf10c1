//! `kubeconfig`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use corral_testkit::{Client, Gateway, Lab, Output, run, scratch_dir, scratch_file};
use serde_json::json;

use crate::tenant::{BINARY, Tenant};

fn write(client: &Client, server: &str, out: &Path, args: &[&str]) -> Output {
    let mut command = client.command(BINARY);
    command.args([
        "kubeconfig",
        "--log-level=debug",
        "--server",
        server,
        "--out",
    ]);
    run(command.arg(out).args(args))
}

fn file_with(contents: &str) -> String {
    scratch_file("given", contents).display().to_string()
}

fn kubectl(lab: &Lab, kubeconfig: &Path, line: &str) -> String {
    let flag = format!("--kubeconfig={}", kubeconfig.display());
    let args: Vec<_> = line.split(' ').chain([flag.as_str()]).collect();
    lab.admin().kubectl(&args).success()
}

#[test]
fn kubectl_reaches_the_gateway_with_each_kind_of_user() {
    let lab = Lab::shared();
    let home = lab.namespace("home");
    let tenant = Tenant::of(lab, lab.service_account(&home, "deployer"), 2);
    tenant.write_everywhere("shop");
    let gateway = Gateway::start(BINARY, lab, json!({}));
    let ca = file_with(&gateway.endpoint.ca);
    let token = file_with(&format!("{}\r\n", tenant.user.token()));
    let account = format!("{home}/deployer");
    for (author, args) in [
        (&tenant.user.client, vec![]),
        (lab.admin(), vec!["--token-file", &token]),
        (
            lab.admin(),
            vec!["--service-account", &account, "--duration", "8h"],
        ),
    ] {
        let out = scratch_dir().join("config");
        let args = [&args[..], &["--certificate-authority", &ca]].concat();
        write(author, &gateway.endpoint.url, &out, &args).success();
        let line = "get configmaps -A -o jsonpath={.items[*].metadata.namespace}";
        assert_eq!(kubectl(lab, &out, line), tenant.namespaces.join(" "));
    }
}

#[test]
fn the_file_is_private_and_replaced_only_if_asked() {
    let lab = Lab::shared();
    let (user, folder) = (lab.user(), scratch_dir());
    let (url, out) = (&lab.endpoint().url, folder.join("config"));
    fs::write(&out, "mine").unwrap();
    let refused = write(&user.client, url, &out, &[]);
    assert!(refused.stderr.contains("--force"), "{}", refused.stderr);
    assert_eq!(
        (refused.status.code(), fs::read_to_string(&out).unwrap()),
        (Some(2), "mine".into())
    );

    let written = write(&user.client, url, &out, &["--force"]);
    assert!(!written.stderr.contains(user.token()));
    assert_eq!(written.success(), "");
    assert_eq!(
        fs::metadata(&out).unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_eq!(fs::read_dir(folder).unwrap().count(), 1);
}

#[test]
fn a_plugin_or_a_file_named_by_a_relative_path_still_works() {
    let lab = Lab::shared();
    let (user, folder) = (lab.user(), scratch_dir());
    let version = "client.authentication.k8s.io/v1beta1";
    let credential =
        json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": user.token()}});
    fs::write(folder.join("token"), user.token()).unwrap();
    std::os::unix::fs::symlink("/bin/sh", folder.join("sh")).unwrap();
    let env = json!([{"name": "ANSWER", "value": credential.to_string()}]);
    let exec = json!({"apiVersion": version, "command": "./sh", "args": ["-c", "echo \"$ANSWER\""], "env": env});
    for entry in [json!({"tokenFile": "token"}), json!({"exec": exec})] {
        let mut source = user.client.kubeconfig_json();
        source["users"][0]["user"] = entry;
        let (path, out) = (folder.join("source"), scratch_dir().join("config"));
        fs::write(&path, source.to_string()).unwrap();
        let ca = file_with(&lab.endpoint().ca);
        let args = [
            "--kubeconfig",
            path.to_str().unwrap(),
            "--certificate-authority",
            &ca,
        ];
        write(lab.admin(), &lab.endpoint().url, &out, &args).success();
        let name = kubectl(
            lab,
            &out,
            "auth whoami -o jsonpath={.status.userInfo.username}",
        );
        assert_eq!(name, user.name);
    }
}

#[test]
fn a_key_beside_the_authority_stays_behind() {
    let lab = Lab::shared();
    let (ca, key) = (&lab.endpoint().ca, lab.authority().server(&["a.test"]).key);
    let print = |pem: &str| {
        let args = ["--certificate-authority", &file_with(pem)];
        write(lab.admin(), "https://a.test", Path::new("-"), &args).success()
    };
    assert_eq!(
        print(&format!("\u{feff}{ca}{key}").replace('\n', "\r\n")),
        print(ca)
    );
}

#[test]
fn a_mistake_writes_nothing_and_shows_no_token() {
    let lab = Lab::shared();
    let (user, out) = (lab.user(), scratch_dir().join("config"));
    let token = user.token();
    let two = file_with(&format!("{token}\n{token}\n"));
    let url = lab.endpoint().url.as_str();
    for (server, args, cause) in [
        ("http://a.test", ["-n", "a"], "https://"),
        (url, ["--as", "somebody"], "your own credentials"),
        (url, ["--token-file", token], "cannot read"),
        (url, ["--token-file", &two], "one token"),
        (url, ["--certificate-authority", &two], "no certificate"),
        (url, ["--service-account", "default/default"], "forbidden"),
        (url, ["--service-account", "default/../a"], "NAMESPACE/NAME"),
    ] {
        let output = write(&user.client, server, &out, &args);
        assert_eq!((output.status.code(), out.exists()), (Some(2), false));
        assert!(
            output.stderr.contains(cause) && !output.stderr.contains(token),
            "{}",
            output.stderr
        );
    }
}
