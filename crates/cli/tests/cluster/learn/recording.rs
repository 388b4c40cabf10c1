//! What `--record` writes, and what it leaves out.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use corral_testkit::{
    Client, Proxy, Signal, Tool, eventually_eq, run, scratch_dir, scratch_file, tool, with_ulimit,
};
use serde_json::json;

use super::{granted, learn, lines};
use crate::tenant::{ALL_MAPS, BINARY, Tenant, maps, streaming};

#[test]
fn an_admins_merged_reads_are_learned_in_each_namespace_and_replay_with_no_403() {
    let tenant = Tenant::new(2);
    let (lab, first) = (tenant.lab, &tenant.namespaces[0]);
    let recording = scratch_dir().join("recording");
    let work = |client: &Client, name: &str| {
        let secret = json!({"metadata": {"name": name}, "stringData": {"key": "hunter2"}});
        let applied = format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: applied\n  ownerReferences:\n  \
             - {{apiVersion: v1, kind: Service, name: owner, uid: '1', blockOwnerDeletion: true}}\n\
             data: {{key: hunter2, run: {name}}}\n"
        );
        let apply = client.request(
            "PATCH",
            &format!("{}/applied?fieldManager=hunter2", maps(first)),
        );
        [
            client.get("/api/v1/pods?labelSelector=hunter2").status,
            client.get("/api/v1/namespaces").status,
            client
                .get(&format!("{}&timeoutSeconds=1", streaming(ALL_MAPS)))
                .status,
            client
                .post(&format!("/api/v1/namespaces/{first}/secrets"), &secret)
                .status,
            apply
                .body("application/apply-patch+yaml", applied)
                .send()
                .status,
        ]
    };
    let mut proxy = tenant.proxy_as(lab.admin(), &["--record", recording.to_str().unwrap()]);
    assert_eq!(work(&proxy.client, "one"), [200, 200, 200, 201, 201]);
    proxy.kill();
    assert!(!fs::read_to_string(&recording).unwrap().contains("hunter2"));
    assert_eq!(
        fs::metadata(&recording).unwrap().permissions().mode() & 0o777,
        0o600
    );

    let other = lab.user();
    let output = learn(&recording, &["--to", &format!("user:{}", other.name)]).success();
    let learned = granted(&output);
    assert_eq!(Vec::from_iter(learned.keys().cloned()), tenant.namespaces);
    assert_eq!(
        learned[first].describe(),
        [
            "list, watch, create, patch on configmaps",
            "get on namespaces",
            "list on pods",
            "create on secrets",
            "update on services/finalizers named owner",
        ]
    );
    assert_eq!(
        learned[&tenant.namespaces[1]].describe(),
        [
            "list, watch on configmaps",
            "get on namespaces",
            "list on pods"
        ]
    );

    let file = scratch_file("learned.yaml", output);
    (lab.admin()
        .kubectl(&["apply", "-f", file.to_str().unwrap()]))
    .success();
    let last = format!("/api/v1/namespaces/{}/pods", tenant.namespaces[1]);
    eventually_eq("the last binding", || other.client.get(&last).status, 200);
    let proxy = tenant.proxy_as(&other.client, &["--on-forbidden", "fail"]);
    let statuses = work(&proxy.client, "two");
    // The garbage collector may have removed the applied object, whose owner does not exist.
    assert!(
        matches!(statuses, [200, 200, 200, 201, 200 | 201]),
        "{statuses:?}"
    );
    assert_eq!(other.client.get("/api/v1/pods").status, 403);
}

#[test]
fn a_refusal_is_recorded_under_its_caller_and_granted_only_on_request() {
    let tenant = Tenant::new(1);
    let recording = scratch_dir().join("recording");
    let args = [
        "--credentials",
        "caller",
        "--record",
        recording.to_str().unwrap(),
    ];
    let mut proxy = tenant.proxy(&args);
    let client = tenant.user.client.at(&proxy.client.endpoint);
    let map = json!({"metadata": {"name": "x"}});
    let refusal = client.post(&maps(&tenant.outside), &map);
    assert_eq!(refusal.json()["reason"], "Forbidden");
    proxy.restart();
    let as_other = tenant.lab.admin().at(&proxy.client.endpoint);
    let request = as_other.request("GET", ALL_MAPS);
    request
        .header("Impersonate-User", &tenant.user.name)
        .send()
        .ok();

    let of_tenant = learn(&recording, &["--user", &tenant.user.name]);
    let denied = format!("--include-denied: create configmaps in {}", tenant.outside);
    assert!(of_tenant.stderr.contains(&denied), "{}", of_tenant.stderr);
    assert_eq!(
        Vec::from_iter(granted(&of_tenant.success()).into_keys()),
        tenant.namespaces
    );
    let with_denied = learn(
        &recording,
        &["--user", &tenant.user.name, "--include-denied"],
    );
    assert_eq!(
        granted(&with_denied.success())[&tenant.outside].describe(),
        ["create on configmaps"]
    );
    assert_eq!(
        granted(&learn(&recording, &["--user", "admin"]).success())[""].describe(),
        [format!("impersonate on users named {}", tenant.user.name)]
    );
}

/// The lab's release answers the reviews, but has no constrained impersonation. So a front gives
/// the request itself an answer that can only come once the impersonation was allowed.
#[test]
fn a_sender_with_only_constrained_verbs_is_not_recorded_as_needing_impersonate() {
    let tenant = Tenant::new(1);
    let (lab, namespace) = (tenant.lab, &tenant.namespaces[0]);
    let verb = "impersonate:associated-node";
    let rule =
        json!({"apiGroups": ["authentication.k8s.io"], "resources": ["nodes"], "verbs": [verb]});
    lab.grant_cluster(&tenant.user, &lab.role(json!([rule])));
    let recording = scratch_dir().join("recording");
    let (proxy, front) = tenant.proxy_behind_front(&["--record", recording.to_str().unwrap()]);
    front.fail("configmaps/absent", 404);
    let request = (proxy.client).request("GET", &format!("{}/absent", maps(namespace)));
    let reply = request.header("Impersonate-User", "system:node:n1").send();
    assert_eq!(reply.status, 404);

    let rights = granted(&learn(&recording, &["--user", &tenant.user.name]).success());
    assert_eq!(
        rights[""].describe(),
        [format!("{verb} on nodes.authentication.k8s.io")]
    );
    assert_eq!(
        rights[namespace].describe(),
        ["impersonate-on:associated-node:get on configmaps named absent"]
    );
}

#[test]
fn a_cut_off_recording_is_continued_and_another_file_is_left_alone() {
    let tenant = Tenant::new(1);
    let record = |contents: &str| {
        let file = scratch_file("recording", contents);
        let mut command = tenant.user.client.command(BINARY);
        command
            .args(["run", "--namespaces", &tenant.scope(), "--record"])
            .arg(&file);
        command.arg("--").arg(tool(Tool::Kubectl));
        (run(command.args(["get", "--raw", ALL_MAPS])), file)
    };
    let (output, file) = record(r#"{"corralRecording":1,"ti"#);
    output.success();
    assert!(
        lines(&file)
            .iter()
            .any(|line| line["resource"] == "configmaps")
    );
    assert!(learn(&file, &[]).stderr.contains("skipped 1 cut-off line"));

    let (output, file) = record("notes\n");
    assert_eq!(output.status.code(), Some(2));
    assert!(
        output.stderr.contains("is not a recording"),
        "{}",
        output.stderr
    );
    assert_eq!(fs::read_to_string(file).unwrap(), "notes\n");
}

#[test]
fn run_and_proxy_go_on_serving_and_exit_with_2_if_the_recording_cannot_grow() {
    let tenant = Tenant::new(1);
    // A shell counts the limit in blocks of 512 or 1024 bytes. Only the longer file is over it.
    for (padding, status) in [(0, 0), (2 << 20, 2)] {
        let earlier = format!("{{\"corralRecording\":1}}{}\n", " ".repeat(padding));
        let recording = scratch_file("recording", earlier);
        let limited = |subcommand| {
            let mut command = tenant.user.client.command(BINARY);
            command.args([subcommand, "--namespaces", &tenant.scope(), "--record"]);
            with_ulimit("-f 1024", command.arg(&recording))
        };

        let mut command = limited("run");
        command.arg("--").arg(tool(Tool::Kubectl));
        let ran = run(command.args(["get", "--raw", ALL_MAPS]));
        assert!(ran.stdout.contains("ConfigMapList"), "{ran:?}");

        let mut proxy = Proxy::launch(limited("proxy"));
        for _ in 0..2 {
            proxy.client.get(ALL_MAPS).ok();
        }
        proxy.process.signal(Signal::TERM);

        for output in [ran, proxy.process.wait()] {
            assert_eq!(output.status.code(), Some(status), "{output:?}");
            let explained = output.stderr.contains("would be too small");
            assert_eq!(explained, status == 2, "{output:?}");
        }
    }
}

#[test]
fn a_list_of_namespaces_is_recorded_as_the_right_that_served_it() {
    let tenant = Tenant::new(3);
    let (lab, user) = (tenant.lab, tenant.lab.user());
    for (namespace, verb) in tenant.namespaces.iter().zip(["get", "watch"]) {
        let rules = json!([
            {"apiGroups": [""], "resources": ["namespaces"], "verbs": [verb]},
            {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]},
        ]);
        lab.grant(&user, namespace, &lab.role(rules));
    }
    let recording = scratch_dir().join("recording");
    let proxy = tenant.proxy_as(
        &user.client,
        &[
            "--on-forbidden=skip",
            "--record",
            recording.to_str().unwrap(),
        ],
    );
    proxy.client.get("/api/v1/namespaces").ok();

    let calls = lines(&recording);
    let expected = [("get", 200), ("watch", 200), ("get", 403)];
    for (namespace, (verb, code)) in tenant.namespaces.iter().zip(expected) {
        let own = calls.iter().filter(|call| call["name"] == **namespace);
        let mut own = Vec::from_iter(own.map(|call| json!([call["verb"], call["code"]])));
        own.dedup();
        assert_eq!(own, [json!([verb, code])], "{namespace}");
    }
}
