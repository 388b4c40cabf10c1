//! What can go wrong around an install: webhooks, neighbours, and what an earlier one left behind.

use corral_testkit::{Client, Lab, eventually, eventually_eq, run, scratch_file};
use serde_json::json;

use super::tenant::Tenant;
use crate::tenant::BINARY;

/// The status of creating a Widget. No webhook server runs, so one that is sent there fails with 500.
fn create_widget(client: &Client, group: &str, namespace: &str) -> u16 {
    let widget = json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"generateName": "w-"}});
    client
        .post(
            &format!("/apis/{group}/v1/namespaces/{namespace}/widgets"),
            &widget,
        )
        .status
}

#[test]
fn its_webhook_gets_the_requests_of_the_scope_only() {
    let (lab, tenant) = (Lab::shared(), Tenant::new());
    tenant
        .confine(&[
            "--custom-resources-to",
            &format!("user:{}", tenant.user.name),
        ])
        .success();
    tenant.install();
    eventually_eq(
        "the tenant's Widget reaches the webhook",
        || create_widget(&tenant.user.client, &tenant.group, &tenant.team),
        500,
    );
    let outside = lab.namespace("outside");
    assert_eq!(create_widget(lab.admin(), &tenant.group, &outside), 201);
    assert_eq!(
        create_widget(&tenant.user.client, &tenant.group, &outside),
        403
    );
}

#[test]
fn two_tenants_install_one_chart_side_by_side() {
    let first = Tenant::new();
    let mut second = Tenant::sharing(&first.group);
    // The chart's own cluster-scoped names are the same for both, as with one release name.
    second.chart = second.chart.replace(
        &format!("metadata:\n  name: {}\nrules", second.home),
        &format!("metadata:\n  name: {}\nrules", first.home),
    );
    second.chart = second.chart.replace(
        &format!("ClusterRole, name: {}", second.home),
        &format!("ClusterRole, name: {}", first.home),
    );
    for tenant in [&first, &second] {
        tenant.confine(&[]).success();
        assert!(
            !tenant
                .file("request.md")
                .contains("a second one is refused")
        );
        tenant.install();
    }
    for (tenant, neighbour) in [(&first, &second), (&second, &first)] {
        tenant.assert_confined("widgets");
        assert!(
            tenant.operator_lists("nodes", "")
                && !tenant.operator_lists("secrets", &neighbour.team)
        );
    }
}

#[test]
fn doctor_flags_a_leftover_cluster_wide_binding_and_the_request_removes_it() {
    let tenant = Tenant::new();
    let chart = scratch_file("chart.yaml", &tenant.chart);
    Lab::shared()
        .admin()
        .kubectl(&["apply", "-n", &tenant.home, "-f", &chart.to_string_lossy()])
        .success();
    tenant.confine(&[]).success();
    let request = tenant.file("request.md");
    let conversion = corral_testkit::shell_blocks(&request, "If it is already installed");
    for line in conversion
        .lines()
        .filter(|line| line.starts_with("kubectl apply"))
    {
        Lab::shared().admin().paste(line, &tenant.out).success();
    }
    tenant.install();
    eventually("the old binding still grants", || {
        tenant.operator_lists("secrets", "").then_some(())
    });
    let operator = Lab::shared().service_account(&tenant.home, &tenant.home);
    let doctor = || {
        run(operator
            .client
            .command(BINARY)
            .args(["doctor", "--namespaces", &tenant.team]))
        .success()
    };
    assert!(
        doctor().contains(&format!("ClusterRoleBinding \"{}\"", tenant.home)),
        "{}",
        doctor()
    );

    tenant.convert();
    eventually_eq(
        "the old binding is gone",
        || tenant.operator_lists("secrets", ""),
        false,
    );
    assert!(!doctor().contains("Beyond the scope"), "{}", doctor());
    tenant.assert_confined("secrets");
}

#[test]
fn the_request_removes_what_a_wider_scope_left_behind() {
    let tenant = Tenant::new();
    tenant.confine(&[]).success();
    tenant.install();
    tenant.assert_confined("widgets");
    tenant.confine_to(&tenant.home, &[]).success();
    tenant.install();
    let request = tenant.file("request.md");
    let list = request
        .lines()
        .rfind(|line| line.starts_with("kubectl get"));
    let listed = Lab::shared()
        .admin()
        .paste(list.unwrap(), &tenant.out)
        .success();
    assert_eq!(
        listed
            .lines()
            .filter(|line| line.starts_with(&tenant.team))
            .count(),
        2
    );
    tenant.convert();
    for resource in ["secrets", "widgets"] {
        eventually_eq(
            "the right is gone",
            || tenant.operator_lists(resource, &tenant.team),
            false,
        );
        assert!(tenant.operator_lists(resource, &tenant.home));
    }
}
