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
