//! kubectl's cluster-wide commands show all of the scope, and nothing outside it.

use corral_testkit::{Lab, MetricsApi, Process, Tool, pod_spec, tool, unique};
use serde_json::json;

use crate::tenant::{Tenant, maps};

/// The first two columns of each row, as `namespace/name`.
fn rows(table: &str) -> Vec<String> {
    let key = |line: &str| {
        line.split_whitespace()
            .take(2)
            .collect::<Vec<_>>()
            .join("/")
    };
    table.lines().skip(1).map(key).collect()
}

#[test]
fn get_lists_pages_and_watches_all_namespaces() {
    let tenant = Tenant::new(2);
    let mut keys = tenant.write_everywhere("map");
    assert!(
        tenant
            .user
            .client
            .kubectl(&["get", "cm", "-A"])
            .stderr
            .contains("Forbidden")
    );
    let proxy = tenant.proxy(&[]);
    assert_eq!(
        rows(
            &proxy
                .client
                .kubectl(&["get", "cm", "-A", "--chunk-size=1"])
                .success()
        ),
        keys
    );

    let mut watch = Process::spawn(
        tenant
            .run()
            .arg(tool(Tool::Kubectl))
            .args(["get", "cm", "-A", "-w"]),
    );
    watch.until_prints(&tenant.namespaces[1]);
    tenant.write_in(&tenant.outside, "unseen");
    tenant.write(0, "watched");
    keys.push(tenant.key(0, "watched"));
    watch.until_prints("watched");
    assert_eq!(rows(&watch.stdout()), keys);
}

#[test]
fn describe_node_selects_pods_by_field_in_each_namespace() {
    let tenant = Tenant::new(2);
    let lab = tenant.lab;
    lab.grant_cluster(&tenant.user, &lab.reader_role(&["nodes"]));
    let [node, other] = [(); 2].map(|()| unique("node"));
    lab.admin()
        .post("/api/v1/nodes", &json!({"metadata": {"name": node}}))
        .ok();
    for (node, namespace, name) in [
        (&node, &tenant.namespaces[0], "first-here"),
        (&node, &tenant.namespaces[1], "second-here"),
        (&node, &tenant.outside, "not-ours"),
        (&other, &tenant.namespaces[0], "elsewhere"),
    ] {
        let mut pod = json!({"metadata": {"name": name}, "spec": pod_spec()});
        pod["spec"]["nodeName"] = json!(node);
        lab.admin()
            .post(&format!("/api/v1/namespaces/{namespace}/pods"), &pod)
            .ok();
    }
    let text = tenant
        .proxy(&[])
        .client
        .kubectl(&["describe", "node", &node])
        .success();
    let shown =
        ["first-here", "second-here", "not-ours", "elsewhere"].map(|pod| text.contains(pod));
    assert_eq!(shown, [true, true, false, false], "{text}");
}

#[test]
fn events_and_describe_cover_the_scope() {
    let tenant = Tenant::new(2);
    tenant.write_everywhere("map");
    let everywhere = [
        &tenant.namespaces[0],
        &tenant.namespaces[1],
        &tenant.outside,
    ];
    for namespace in everywhere {
        let event = json!({
            "metadata": {"name": "event"}, "type": "Normal", "reason": "Tested", "message": "happened",
            "involvedObject": {"kind": "ConfigMap", "namespace": namespace, "name": "map"},
        });
        tenant
            .lab
            .admin()
            .post(&format!("/api/v1/namespaces/{namespace}/events"), &event)
            .ok();
    }
    let proxy = tenant.proxy(&[]);
    for command in [&["events", "-A"][..], &["describe", "cm", "-A"]] {
        let text = proxy.client.kubectl(command).success();
        assert_eq!(
            everywhere.map(|namespace| text.contains(namespace)),
            [true, true, false],
            "{text}"
        );
    }
}

#[test]
fn wait_sees_a_condition_come_true_in_each_namespace() {
    let tenant = Tenant::new(2);
    tenant.write_everywhere("map");
    let proxy = tenant.proxy(&[]);
    let finish = |index: usize| {
        let path = format!("{}/map", maps(&tenant.namespaces[index]));
        tenant
            .lab
            .admin()
            .patch(&path, &json!({"data": {"state": "done"}}))
            .ok();
    };
    finish(0);
    let mut command = proxy.client.command(tool(Tool::Kubectl));
    let mut wait = Process::spawn(command.args([
        "wait",
        "cm",
        "--all",
        "-A",
        "--for=jsonpath={.data.state}=done",
        "--timeout=120s",
    ]));
    wait.until_prints("condition met");
    assert!(wait.is_running());
    finish(1);
    assert_eq!(wait.wait().success().matches("condition met").count(), 2);
}

#[test]
fn top_merges_an_aggregated_api_that_has_no_versions() {
    let lab = Lab::start();
    let _metrics = MetricsApi::start(&lab);
    let tenant = Tenant::of(&lab, lab.user(), 2);
    tenant.grant_everywhere(&lab.reader_role(&["pods.metrics.k8s.io"]));
    let table = tenant
        .proxy(&[])
        .client
        .kubectl(&["top", "pods", "-A"])
        .success();
    assert_eq!(
        rows(&table),
        [tenant.key(0, "measured"), tenant.key(1, "measured")]
    );
    assert_eq!(table.matches("42m").count(), 2, "{table}");
}
