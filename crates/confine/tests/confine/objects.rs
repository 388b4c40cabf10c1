//! Where each object goes, and what is done to it on the way.

use corral_confine::report::Verdict;
use corral_manifest::yaml;
use serde_json::json;

use crate::install::*;

fn webhook(resources: &str) -> String {
    let selector = "{matchExpressions: [{key: skip, operator: DoesNotExist}]}";
    let body = format!(
        "webhooks: [{{name: a.example.com, namespaceSelector: {selector}, rules: [{{apiGroups: [''], resources: [{resources}]}}]}}]"
    );
    document(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "check",
        &body,
    )
}

#[test]
fn what_the_tenant_may_not_create_goes_to_the_admin_in_an_order_that_applies() {
    let input = [
        webhook("pods"),
        document("example.com/v1", "Widget", "first", ""),
        document("v1", "ResourceQuota", "quota", ""),
        document("v1", "Service", "dns, namespace: kube-system", ""),
        document("v1", "Service", "web", ""),
        document("other.io/v1", "Mystery", "m", ""),
        crd("widgets", "Widget", "Namespaced"),
    ];
    let confined = run(&input.concat(), |_| {});
    assert_eq!(names(&confined.phases[Tenant]), ["Service ops/web"]);
    let expected = [
        "Widget ops/first",
        "ResourceQuota ops/quota",
        "Service kube-system/dns",
        "Mystery ops/m",
        "ValidatingWebhookConfiguration check.ops",
    ];
    assert_eq!(names(&confined.phases[Admin]), expected);
    for text in [
        "kubectl wait --for=condition=Established crd/widgets.example.com",
        "`Mystery.other.io`",
        "--custom-resources-to",
        "a second one is refused.\n  - `Service kube-system/dns`",
    ] {
        assert_reports(&confined, text);
    }
}

#[test]
fn a_webhook_keeps_its_own_selector_and_gains_the_scope() {
    let confined = run(&webhook("pods"), |_| {});
    let scope =
        json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["ops", "team"]});
    let expressions =
        &confined.phases[Admin][0].value()["webhooks"][0]["namespaceSelector"]["matchExpressions"];
    assert_eq!(
        *expressions,
        json!([{"key": "skip", "operator": "DoesNotExist"}, scope])
    );
    assert_eq!(confined.report.verdict(), Verdict::Confined);
}

#[test]
fn a_webhook_gets_no_cluster_scoped_object_but_the_installs_own() {
    for resources in ["nodes", "'*'", "'*/*'"] {
        let limited = run(&webhook(resources), |_| {});
        let condition = limited.phases[Admin][0].text_at("/webhooks/0/matchConditions/0/name");
        assert_eq!(condition, "kube-corral/cluster-objects");
        assert_eq!(limited.report.verdict(), Verdict::Confined);

        // An older cluster cannot be relied on to know match conditions.
        let old = |strict| {
            run(&webhook(resources), |options| {
                (options.strict, options.kube_version) = (strict, "1.27".parse().ok());
            })
        };
        assert_eq!(old(false).report.verdict(), Verdict::CanEscape);
        let strict = old(true);
        assert_eq!(
            strict.phases[Admin][0].text_at("/webhooks/0/rules/0/scope"),
            "Namespaced"
        );
        assert_eq!(strict.report.verdict(), Verdict::Confined);
    }
}

#[test]
fn two_tenants_of_one_chart_share_no_generated_object() {
    let chart = operator(&[
        NODES,
        PODS,
        "{apiGroups: [''], resources: [pods/status], verbs: [update]}",
    ]);
    let first = names(&both(&run(&chart, |_| {})));
    let second = run(
        &chart.replace("namespace: ops", "namespace: dev"),
        |options| options.namespace = "dev".into(),
    );
    assert!(
        names(&both(&second))
            .iter()
            .all(|name| !first.contains(name))
    );
}

#[test]
fn a_narrower_scope_lists_the_bindings_left_behind() {
    let wide = run(&operator(&[PODS]), |_| {});
    let mut narrow = run(&operator(&[PODS]), |options| options.namespaces.clear());
    narrow.follow(&[], &wide.phases[Tenant]);
    assert_reports(&narrow, r#""team/corral:ops:app""#);
    assert!(!narrow.request().contains("ops/corral:ops:app"));
}

#[test]
fn what_cannot_be_confined_is_refused_with_its_line() {
    let confined =
        yaml::write(&run(&operator(&[PODS]), |options| options.namespaces.clear()).phases[Tenant]);
    for (input, expected) in [
        (
            role("Role", "r", &[]).replace("[]", "\n- verbs: [get]\n- verbs: get"),
            "in.yaml:7: Role r: malformed RBAC",
        ),
        (
            binding("ClusterRoleBinding", "b", "Role/r"),
            "in.yaml:5: ClusterRoleBinding b: roleRef.kind",
        ),
        (
            binding("RoleBinding", "b", "Role/r").replace("ServiceAccount", "Robot"),
            "in.yaml:6: RoleBinding ops/b: a subject",
        ),
        (
            webhook("pods").replace("{matchExpressions: [", "{matchExpressions: 1, x: ["),
            "namespaceSelector is malformed",
        ),
        (
            document(
                "operators.coreos.com/v1alpha1",
                "ClusterServiceVersion",
                "c",
                "",
            ),
            "OLM grants them",
        ),
        (confined, "already confined to other namespaces"),
    ] {
        let message = try_run(&input, &options()).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn what_rbac_does_not_confine_is_called_out() {
    let input = workload(
        "batch/v1",
        "Job",
        "tidy, annotations: {helm.sh/hook: pre-delete}",
        "a",
    ) + &workload("apps/v1", "DaemonSet", "agent, namespace: other", "a")
        .replace("containers:", "hostPID: true, containers:")
        + &operator(&["{apiGroups: [other.io], resources: ['*'], verbs: [get]}"])
        + "...\nhidden: 1\n";
    let confined = run(&input, |_| {});
    for text in [
        "sets them aside.\n  - `Job ops/tidy`",
        "decides.\n  - `DaemonSet other/agent`",
        "`-n`.\n  - `DaemonSet other/agent`",
        "`*.other.io`",
        "which kubectl ignores",
    ] {
        assert_reports(&confined, text);
    }
}

#[test]
fn the_loss_of_events_about_cluster_scoped_objects_is_called_out() {
    let events = "{apiGroups: [''], resources: [events], verbs: [create]}";
    let patches = "{apiGroups: [''], resources: [nodes], verbs: [patch]}";
    let warns = |rules: &[&str], change: fn(&mut corral_confine::Options)| {
        let request = run(&operator(rules), change).request();
        request.contains("no longer record Events")
    };
    assert!(warns(&[events, patches], |_| {}));
    assert!(!warns(&[events, NODES], |_| {}) && !warns(&[PODS, patches], |_| {}));
    assert!(!warns(&[events, patches], |options| options
        .namespaces
        .push("default".parse().unwrap())));
    assert!(!warns(&[events, patches], |options| options
        .skip_resources
        .push("events".parse().unwrap())));
}

#[test]
fn a_list_of_namespaces_that_the_sidecar_cannot_serve_is_called_out() {
    let warns = |verbs: &str| {
        let rule = format!("{{apiGroups: [''], resources: [namespaces], verbs: [{verbs}]}}");
        let request = run(&operator(&[&rule]), |_| {}).request();
        request.contains("no longer list Namespaces")
    };
    assert!(warns("list") && !warns("list, watch") && !warns("get, list"));
}

#[test]
fn a_wider_scope_changes_the_config_map_and_not_the_workload() {
    let narrow = run(&operator(&[PODS]), |_| {}).phases[Tenant].clone();
    let wide = run(&operator(&[PODS]), |options| {
        options.namespaces.push("more".parse().unwrap())
    })
    .phases[Tenant]
        .clone();
    let (narrow, wide) = (&narrow[narrow.len() - 2..], &wide[wide.len() - 2..]);
    assert_eq!(
        names(wide),
        ["ConfigMap ops/corral-scope-app", "Deployment ops/app"]
    );
    assert_eq!(wide[0].text_at("/data/namespaces"), "more\nops\nteam\n");
    assert_eq!(wide[1].value(), narrow[1].value());
}

#[test]
fn a_workload_with_a_field_of_the_wrong_type_is_refused() {
    for (version, kind, body, field) in [
        ("v1", "Pod", "spec: {containers: 3}", "spec.containers"),
        ("v1", "Pod", "spec: {containers: [a]}", "spec.containers"),
        (
            "v1",
            "Pod",
            "spec: {containers: [], serviceAccountName: 1}",
            "spec.serviceAccountName",
        ),
        (
            "apps/v1",
            "Deployment",
            "spec: {template: []}",
            "spec.template",
        ),
        (
            "batch/v1",
            "CronJob",
            "spec: {jobTemplate: x}",
            "spec.jobTemplate",
        ),
    ] {
        let error = try_run(&document(version, kind, "app", body), &options()).unwrap_err();
        assert!(
            error.to_string().contains(&format!("{field} must be")),
            "{error}"
        );
    }
}

#[test]
fn a_binding_in_a_namespace_is_not_said_to_grant_urls() {
    let own = run(
        &binding("RoleBinding", "app", "ClusterRole/cluster-admin"),
        |_| (),
    );
    let existing = run(&operator(&[PODS]), |o| {
        o.cluster_role = Some("cluster-admin".into())
    });
    for confined in [own, existing] {
        assert_reports(&confined, "* on * (every group)");
        let request = confined.request();
        assert!(
            !request.contains("(URL)") && !request.contains("rules are unknown"),
            "{request}"
        );
    }
}

#[test]
fn a_kubeconfig_is_looked_up_in_the_workloads_own_namespace() {
    let pod = "containers: [{name: main, env: [{name: KUBECONFIG, value: /k/config}], volumeMounts: [{name: k, mountPath: /k}]}], volumes: [{name: k, configMap: {name: k}}]";
    let install = operator(&[PODS]).replace("containers: [{name: main, image: app}]", pod);
    for (metadata, warned) in [("k", false), ("k, namespace: team", true)] {
        let map = document(
            "v1",
            "ConfigMap",
            metadata,
            "data: {config: 'clusters: []'}",
        );
        let request = run(&(install.clone() + &map), |_| {}).request();
        assert_eq!(
            request.contains("main sets KUBECONFIG"),
            warned,
            "{request}"
        );
    }
}
