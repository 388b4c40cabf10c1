//! Each way of splitting an install goes in with nothing refused.

use corral_testkit::{Lab, eventually, scratch_file};
use serde_json::json;

use super::tenant::Tenant;

#[test]
fn a_chart_that_the_tenant_cannot_install_goes_in_once_confined() {
    let tenant = Tenant::new();
    let chart = scratch_file("chart.yaml", &tenant.chart);
    let direct = tenant.user.client.kubectl(&[
        "apply",
        "--dry-run=server",
        "-n",
        &tenant.home,
        "-f",
        &chart.to_string_lossy(),
    ]);
    assert!(direct.stderr.contains("Forbidden"));

    let output = tenant.confine(&[]);
    assert!(
        output
            .stderr
            .contains("Verdict: confined, reads cluster objects")
            && !output.stderr.contains("assuming")
    );
    assert_eq!(output.success(), "");
    assert!(!tenant.file("tenant.yaml").contains("ClusterRole"));
    assert!(
        tenant.file("admin.yaml").contains("/metrics")
            && tenant.file("request.md").contains("get on pods (apps)")
    );
    tenant.install();
    tenant.assert_confined("secrets");
    tenant.assert_confined("widgets");
    eventually("Nodes are readable", || {
        tenant.operator_lists("nodes", "").then_some(())
    });
}

#[test]
fn the_tenants_real_rights_decide_the_split_unless_it_is_offline() {
    let (lab, tenant) = (Lab::shared(), Tenant::new());
    let role = lab.role(json!([{"apiGroups": [tenant.group], "resources": ["*"], "verbs": ["*"]}]));
    lab.grant(&tenant.user, &tenant.home, &role);
    lab.grant(&tenant.user, &tenant.team, &role);
    assert!(
        tenant
            .confine(&["--offline"])
            .stderr
            .contains("assuming that you hold the built-in admin role")
    );
    assert!(!tenant.file("tenant.yaml").contains("widgets/status"));
    tenant.confine(&[]).success();
    assert!(tenant.file("tenant.yaml").contains("widgets/status"));
    tenant.install();
    tenant.assert_confined("widgets");
}

#[test]
fn a_namespace_of_the_scope_that_is_not_the_tenants_falls_to_the_admin() {
    let tenant = Tenant::new();
    let theirs = Lab::shared().namespace("theirs");
    let output = tenant.confine_to(&format!("{},{theirs}", tenant.team), &[]);
    assert!(output.stderr.contains("so the admin must apply them"));
    let request = tenant.file("request.md");
    let top = request.split("\n## ").nth(2).unwrap();
    assert!(
        top.contains(&format!("does not administer `{theirs}`"))
            && top.contains("secrets")
            && !top.contains(&tenant.team),
        "{top}"
    );
    tenant.install();
    eventually("the right holds there", || {
        tenant.operator_lists("secrets", &theirs).then_some(())
    });
}

#[test]
fn an_existing_cluster_role_is_bound_in_place_of_ours() {
    let tenant = Tenant::new();
    let role = Lab::shared().reader_role(&["secrets"]);
    tenant.confine(&["--cluster-role", &role]).success();
    assert!(
        !(tenant.file("tenant.yaml") + &tenant.file("admin.yaml")).contains("\nkind: ClusterRole")
    );
    tenant.install();
    tenant.assert_confined("secrets");
    assert!(!tenant.operator_lists("configmaps", &tenant.team));
}

#[test]
fn with_delegation_the_tenant_owns_the_bindings_and_can_bind_nothing_else() {
    let tenant = Tenant::new();
    tenant
        .confine(&["--delegate-to", &format!("user:{}", tenant.user.name)])
        .success();
    assert!(tenant.file("tenant.yaml").contains("kind: ClusterRole"));
    tenant.install();
    tenant.assert_confined("widgets");
    let other = [
        "create",
        "rolebinding",
        "more",
        "--clusterrole=cluster-admin",
        "--user=x",
        "-n",
        &tenant.team,
    ];
    assert!(
        tenant
            .user
            .client
            .kubectl(&other)
            .stderr
            .contains("forbidden")
    );
}

#[test]
fn with_no_cluster_objects_losses_fail_the_run_until_accepted() {
    let tenant = Tenant::new();
    tenant.confine(&[]).success();
    let before = tenant.file("tenant.yaml");
    let refused = tenant.confine(&["--no-cluster-objects"]);
    assert_eq!(refused.status.code(), Some(1));
    assert!(
        refused
            .stderr
            .contains("list, watch on nodes (lists come back empty)")
            && refused.stderr.contains("--accept-losses")
    );
    assert_eq!(tenant.file("tenant.yaml"), before);

    tenant
        .confine(&["--no-cluster-objects", "--accept-losses"])
        .success();
    assert!(!tenant.out.join("admin.yaml").exists());
    tenant.install();
    tenant.assert_confined("secrets");
    assert!(!tenant.operator_lists("nodes", ""));
}

#[test]
fn naming_resources_leaves_the_others_cluster_wide() {
    let tenant = Tenant::new();
    tenant
        .confine(&["--resources", "secrets,widgets"])
        .success();
    tenant.install();
    tenant.assert_confined("secrets");
    eventually("ConfigMaps stay cluster-wide", || {
        tenant.operator_lists("configmaps", "").then_some(())
    });
}

#[test]
fn the_printed_command_applies_an_object_that_is_too_large_for_an_annotation() {
    let mut tenant = Tenant::new();
    let data = "x".repeat(300_000);
    tenant.chart = format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: large}}\ndata: {{a: {data}}}\n"
    );
    let printed = tenant.confine(&[]).stderr;
    let command = printed.lines().last().unwrap();
    let applied = tenant.user.client.paste(command, &tenant.out).success();
    assert!(applied.starts_with("configmap/large"), "{applied}");
}
