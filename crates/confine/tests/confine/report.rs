//! The report as data.

use corral_confine::Phase;
use corral_confine::report::Finding;
use serde_json::json;

use crate::install::*;

#[test]
fn the_report_serializes_as_findings_with_no_wording() {
    let report = json!(run(&operator(&[PODS, NODES]), |_| {}).report);
    let rules = |resource| json!([{"apiGroups": [""], "resources": [resource], "verbs": ["get", "list", "watch"]}]);
    for expected in [
        json!({"held": ["serviceaccount:ops/app", "clusterWide", rules("nodes")]}),
        json!({"held": ["serviceaccount:ops/app", "grantedByTenant", rules("pods")]}),
        json!({"asked": ["clusterRights", {"kind": "ClusterRole", "name": "corral:ops:app:cluster", "namespace": null}]}),
        json!({"sidecar": "Deployment ops/app"}),
    ] {
        let findings = report["findings"].as_array().unwrap();
        assert!(
            findings.contains(&expected),
            "{expected} is not in {report:#}"
        );
    }
    assert_eq!(report["basis"], "assumed");
}

#[test]
fn the_report_asks_for_exactly_the_objects_of_the_admins_phases() {
    let input = operator(&[EVERYTHING])
        + &crd("widgets", "Widget", "Namespaced")
        + &role("ClusterRole", "spare", &[PODS]);
    let mut confined = run(&input, |_| {});
    for earlier in [Vec::new(), read(&role("ClusterRole", "spare", &[PODS]))] {
        confined.follow(&earlier, &[]);
        let mut asked =
            Vec::from_iter(confined.report.findings.iter().filter_map(|one| match one {
                Finding::Asked(reason, object) => Some((Phase::of(*reason), object.name.as_str())),
                _ => None,
            }));
        let mut written = Vec::new();
        for (phase, objects) in confined.phases.iter().filter(|(phase, _)| *phase < Tenant) {
            written.extend(objects.iter().map(|object| (phase, object.name())));
        }
        asked.sort();
        written.sort();
        assert_eq!(asked, written);
        assert_eq!(earlier.is_empty(), written.contains(&(Optional, "spare")));
    }
}

#[test]
fn the_request_does_not_promise_that_an_unlimited_webhook_is_limited() {
    let hooks = "webhooks: [{name: a.example.com, rules: [{apiGroups: [''], resources: [pods]}]}]";
    let version = "admissionregistration.k8s.io/v1";
    let input = document(version, "MutatingWebhookConfiguration", "app", hooks);
    let confined = run(&input, |options| {
        options.resources = vec!["secrets".parse().unwrap()];
    });
    assert_reports(&confined, "were not limited to the scope");
    assert_reports(&confined, "limited to the scope, unless the verdict says");
}

#[test]
fn the_request_claims_no_labels_for_a_namespace_that_has_none() {
    let confined = run(&document("v1", "Namespace", "ops", ""), |_| {});
    assert_reports(&confined, "A Namespace's labels decide its pod security.");
}

#[test]
fn the_request_does_not_promise_to_serve_an_api_that_was_left_out() {
    let input = document("apiregistration.k8s.io/v1", "APIService", "v1.a.test", "");
    let confined = run(&input, |options| options.no_cluster_objects = true);
    assert_reports(
        &confined,
        "only an admin can apply them. These APIs are for",
    );
}

#[test]
fn the_request_says_that_the_scope_of_an_unknown_kind_is_unknown() {
    let confined = run(&document("example.com/v1", "Widget", "one", ""), |_| {});
    assert_reports(&confined, "are, or may be, cluster-scoped");
}

#[test]
fn the_request_says_that_only_an_admin_can_extend_an_aggregated_role() {
    let confined = run(&operator(&[PODS]), |options| options.aggregate = true);
    assert_reports(&confined, "only a cluster admin can add rights later");
}

#[test]
fn the_summary_tells_a_tenant_how_to_get_rights_on_the_custom_resources() {
    let input = operator(&[PODS]) + &crd("widgets", "Widget", "Namespaced");
    let advises = |tenant: Option<&str>| {
        let tenant = tenant.map(|name| name.parse().unwrap());
        let report = run(&input, |options| options.custom_resources_to = tenant).report;
        let mut lines = render::summary(&report).into_iter();
        lines.any(|(_, line)| line.contains("--custom-resources-to user:NAME"))
    };
    assert!(advises(None));
    assert!(!advises(Some("user:alice")));
}
