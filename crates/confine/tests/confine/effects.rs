//! The verdict covers the objects that are applied, and not only rights.

use corral_confine::report::Verdict;

use crate::install::*;

fn class(annotations: &str) -> String {
    let metadata = format!("fast, annotations: {{{annotations}}}");
    document("networking.k8s.io/v1", "IngressClass", &metadata, "")
}

#[test]
fn an_object_that_leads_out_of_the_scope_is_named_and_strict_leaves_it_out() {
    let privileged = "ops, labels: {pod-security.kubernetes.io/enforce: privileged}";
    for (version, kind, metadata, body) in [
        ("v1", "Namespace", privileged, ""),
        ("v1", "Namespace", "kube-system, labels: {team: ours}", ""),
        (
            "v1",
            "PersistentVolume",
            "root",
            "spec: {hostPath: {path: /}}",
        ),
        (
            "v1",
            "Namespace",
            "ops, annotations: {openshift.io/node-selector: ''}",
            "",
        ),
        (
            "admissionregistration.k8s.io/v1",
            "ValidatingAdmissionPolicyBinding",
            "b",
            "spec: {paramRef: {namespace: other}}",
        ),
        (
            "apiregistration.k8s.io/v1",
            "APIService",
            "v1.cert-manager.io",
            "spec: {group: cert-manager.io}",
        ),
        ("v1", "ConfigMap", "coredns, namespace: kube-system", ""),
        ("operators.coreos.com/v1alpha1", "Subscription", "more", ""),
        ("kyverno.io/v1", "ClusterPolicy", "generate", ""),
        (
            "apiregistration.k8s.io/v1",
            "APIService",
            "v1.apps",
            "spec: {group: apps}",
        ),
    ] {
        let input = document(version, kind, metadata, body);
        let confined = run(&input, |_| {});
        assert_eq!(confined.report.verdict(), Verdict::CanEscape, "{input}");
        assert_reports(&confined, &format!("The input asks for it with `{kind} "));
        let strict = run(&input, |options| options.strict = true);
        assert_eq!(strict.report.verdict(), Verdict::Confined, "{input}");
        assert!(both(&strict).is_empty());
        assert_reports(&strict, "`--strict` left out these objects");
    }
}

#[test]
fn an_install_that_others_depend_on_serves_the_whole_cluster() {
    let converted = |versions| {
        let more = format!("conversion: {{strategy: Webhook}}, versions: [{versions}], scope:");
        crd("widgets", "Widget", "Namespaced").replace("scope:", &more)
    };
    let metrics = "spec: {group: metrics.k8s.io}";
    for (input, verdict) in [
        (
            document(
                "apiregistration.k8s.io/v1",
                "APIService",
                "v1.metrics.k8s.io",
                metrics,
            ),
            Verdict::ServesCluster,
        ),
        (converted("{name: v1}, {name: v2}"), Verdict::ServesCluster),
        (converted("{name: v1}"), Verdict::Confined),
        (class(""), Verdict::Confined),
    ] {
        assert_eq!(run(&input, |_| {}).report.verdict(), verdict, "{input}");
    }
}

#[test]
fn a_class_stops_being_the_default_unless_a_flag_keeps_it() {
    let key = "ingressclass.kubernetes.io/is-default-class";
    let input = class(&format!("{key}: 'true'"));
    let plain = run(&input, |_| {});
    assert_eq!(plain.phases[Admin][0].annotation(key), Some("false"));
    assert_eq!(plain.report.verdict(), Verdict::Confined);
    let kept = run(&input, |options| {
        options.keep_cluster = vec!["ingressclasses".parse().unwrap()]
    });
    assert_eq!(kept.phases[Admin][0].annotation(key), Some("true"));
    assert_eq!(kept.report.verdict(), Verdict::ServesCluster);

    let priority = document(
        "scheduling.k8s.io/v1",
        "PriorityClass",
        "high",
        "globalDefault: true",
    );
    assert_eq!(
        run(&priority, |_| {}).phases[Admin][0].value()["globalDefault"],
        false
    );
}

#[test]
fn a_policy_is_renamed_with_its_binding_and_checks_only_the_installs_shared_objects() {
    let version = "admissionregistration.k8s.io/v1";
    let rules = "[{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions]}]";
    let spec = format!("spec: {{matchConstraints: {{resourceRules: {rules}}}}}");
    let input = document(version, "ValidatingAdmissionPolicy", "check", &spec)
        + &document(
            version,
            "ValidatingAdmissionPolicyBinding",
            "check",
            "spec: {policyName: check}",
        );
    let confined = run(&input, |_| {});
    let [policy, binding] = &confined.phases[Admin][..] else {
        panic!("{:?}", names(&confined.phases[Admin]));
    };
    assert_eq!(
        [policy.name(), binding.text_at("/spec/policyName")],
        ["check.ops"; 2]
    );
    assert_eq!(
        policy.text_at("/spec/matchConditions/0/name"),
        "kube-corral/cluster-objects"
    );
    assert_eq!(confined.report.verdict(), Verdict::Confined);
}

#[test]
fn a_role_that_the_admin_applies_is_judged_by_who_else_would_hold_it() {
    let secrets = "{apiGroups: [''], resources: [secrets], verbs: [get]}";
    let quotas = "{apiGroups: [''], resources: [resourcequotas], verbs: [delete]}";
    let into_view = "more, labels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}";
    let binds = format!(
        "{{apiGroups: [{RBAC}], resources: [clusterroles], resourceNames: ['system:basic-user'], verbs: [get]}}"
    );
    let to_group = |text: String| {
        text.replace(
            "{kind: ServiceAccount, name: app, namespace: ops}",
            "{kind: Group, name: all}",
        )
    };
    for input in [
        role("ClusterRole", into_view, &[secrets])
            + &binding("RoleBinding", "b", "ClusterRole/view"),
        role("ClusterRole", "'system:basic-user'", &[secrets]) + &operator(&[&binds]),
        role("ClusterRole", "'corral:ops:app:cluster'", &[secrets]) + &operator(&[NODES]),
        role("ClusterRole", "'corral:dev:app:namespaced'", &[secrets]),
        role("Role", "reader, namespace: kube-system", &[secrets]),
        role("Role", "prepared", &[quotas]),
        to_group(operator(&[quotas])),
        role("ClusterRole", "'corral:ops:app:namespaced'", &[secrets]),
        role(
            "ClusterRole",
            "x, labels: {other.io/aggregate-to-all: 'true'}",
            &[secrets],
        ) + &operator(&[&binds.replace("system:basic-user", "x")]),
    ] {
        assert_eq!(
            run(&input, |_| {}).report.verdict(),
            Verdict::CanEscape,
            "{input}"
        );
        let strict = run(&input, |options| options.strict = true);
        assert_ne!(strict.report.verdict(), Verdict::CanEscape, "{input}");
        let output = corral_manifest::yaml::write(&both(&strict));
        assert!(
            !output.contains("secrets") && !output.contains("resourcequotas"),
            "{output}"
        );
    }
    let optional = run(&role("ClusterRole", into_view, &[secrets, PODS]), |_| {});
    let rules = optional.phases[Optional][0].value()["rules"].to_string();
    assert!(
        rules.contains("pods") && !rules.contains("secrets"),
        "{rules}"
    );
}

#[test]
fn an_aggregated_role_stays_live_only_for_a_label_of_its_own() {
    for (label, is_live) in [
        ("example.com/part", true),
        ("kubernetes.io/bootstrapping", false),
    ] {
        let body =
            format!("aggregationRule: {{clusterRoleSelectors: [{{matchLabels: {{{label}: x}}}}]}}");
        let role = document(&format!("{RBAC}/v1"), "ClusterRole", "all", &body);
        for kind in ["ClusterRoleBinding", "RoleBinding"] {
            let confined = run(
                &(role.clone() + &binding(kind, "all", "ClusterRole/all")),
                |_| {},
            );
            let mut required = confined.phases.select(|phase| phase != Optional);
            assert_eq!(
                required.any(|one| !one.value()["aggregationRule"].is_null()),
                is_live,
                "{kind}"
            );
        }
    }
}

#[test]
fn a_mutating_webhook_gets_none_of_the_admins_objects_in_the_scope() {
    for (group, resource) in [("", "namespaces"), ("", "'*'"), (RBAC, "rolebindings")] {
        let body = format!(
            "webhooks: [{{name: a.example.com, rules: [{{apiGroups: ['{group}'], resources: [{resource}], scope: Namespaced}}]}}]"
        );
        let input = document(
            "admissionregistration.k8s.io/v1",
            "MutatingWebhookConfiguration",
            "edit",
            &body,
        );
        let confined = run(&input, |_| {});
        let condition = confined.phases[Admin][0].text_at("/webhooks/0/matchConditions/0/name");
        assert_eq!(condition, "kube-corral/admin-objects");
        let old = run(&input, |options| options.kube_version = "1.27".parse().ok());
        assert_eq!(old.report.verdict(), Verdict::CanEscape);
    }
}

#[test]
fn an_input_that_would_replace_a_guard_or_redefine_a_known_kind_is_refused() {
    let policy = |name| {
        document(
            "admissionregistration.k8s.io/v1",
            "ValidatingAdmissionPolicy",
            name,
            "",
        )
    };
    for (input, cause) in [
        (policy("webhooks.app.ops.kube-corral"), "reserved"),
        (policy("kube-corral-claims"), "reserved"),
        (
            crd("foos", "PersistentVolume", "Namespaced")
                .replace("group: example.com", "group: ''"),
            "differently",
        ),
        (
            crd("clusterpolicies", "ClusterPolicy", "Namespaced")
                .replace("example.com", "kyverno.io"),
            "differently",
        ),
    ] {
        let error = try_run(&input, &options()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn an_optional_role_may_add_the_kinds_of_the_installs_own_project() {
    let into_edit = "more, labels: {rbac.authorization.k8s.io/aggregate-to-edit: 'true'}";
    for (group, is_applied) in [
        ("example.com", true),
        ("extras.example.com", true),
        ("other.io", false),
    ] {
        let rule = format!("{{apiGroups: [{group}], resources: ['*'], verbs: [create]}}");
        let input =
            crd("widgets", "Widget", "Namespaced") + &role("ClusterRole", into_edit, &[&rule]);
        let rules = run(&input, |_| {}).phases[Optional][0].value()["rules"].clone();
        assert_eq!(rules[0].is_object(), is_applied, "{group}");
    }
}

#[test]
fn a_part_that_a_live_selector_would_take_in_loses_what_the_accounts_copy_lost() {
    let body = "aggregationRule: {clusterRoleSelectors: [{matchLabels: {example.com/part: x}}]}";
    let binds = format!(
        "{{apiGroups: [{RBAC}], resources: [clusterroles], resourceNames: [part], verbs: [get]}}"
    );
    let input = document(&format!("{RBAC}/v1"), "ClusterRole", "all", body)
        + &role(
            "ClusterRole",
            "part, labels: {example.com/part: x}",
            &[EVERYTHING, &binds],
        )
        + &binding("ClusterRoleBinding", "all", "ClusterRole/all");
    let confined = run(&input, |_| {});
    assert!(names(&confined.phases[Shared]).contains(&"ClusterRole part".into()));
    assert!(!may(&confined, "team", "escalate", RBAC, "roles"));
}

#[test]
fn a_role_that_exempts_from_a_guard_is_not_harmless_to_bind_or_to_name() {
    let binds = format!(
        "{{apiGroups: [{RBAC}], resources: [clusterroles], resourceNames: [x], verbs: [bind]}}"
    );
    for (rule, verdict) in [
        (
            "{apiGroups: [''], resources: [namespaces], verbs: [escalate]}",
            Verdict::CanEscape,
        ),
        (PODS, Verdict::ReadsClusterObjects),
    ] {
        let input = operator(&[&binds]) + &role("ClusterRole", "x", &[rule]);
        assert_eq!(run(&input, |_| {}).report.verdict(), verdict, "{rule}");
    }
    let named = run(&operator(&[EVERYTHING]), |options| {
        options.cluster_role = Some("app".into())
    });
    assert_eq!(named.report.verdict(), Verdict::CanEscape);
}

#[test]
fn every_policy_of_a_bound_name_is_limited() {
    let version = "admissionregistration.k8s.io/v1";
    let spec = "spec: {matchConstraints: {resourceRules: [{apiGroups: [''], resources: [nodes]}]}}";
    let input = document(version, "ValidatingAdmissionPolicy", "p", spec)
        + &document(
            version,
            "ValidatingAdmissionPolicy",
            "p, annotations: {helm.sh/hook: test}",
            spec,
        )
        + &document(
            version,
            "ValidatingAdmissionPolicyBinding",
            "p",
            "spec: {policyName: p}",
        );
    let confined = run(&input, |_| {});
    assert!(confined.phases[Admin][0].value()["spec"]["matchConditions"].is_array());
}
