//! Shapes that leave an operator running and idle.

use corral_confine::Confined;

use crate::install::*;

const WIDGETS: &str = "{apiGroups: [example.com], resources: [widgets], verbs: [list, watch]}";

/// The lines with which the summary opens, if it opens with a warning.
fn doubts(confined: &Confined) -> String {
    let lines = render::summary(&confined.report)
        .into_iter()
        .map(|(_, line)| line);
    String::from_iter(lines.take_while(|line| !line.starts_with("Scope")))
}

#[test]
fn a_setting_that_watches_only_the_own_namespace_is_named() {
    let own = "valueFrom: {fieldRef: {fieldPath: metadata.namespace}}";
    for (settings, named) in [
        (
            format!("env: [{{name: WATCH_NAMESPACE, {own}}}]"),
            "WATCH_NAMESPACE",
        ),
        (
            "args: [--watch-namespaces, ops]".into(),
            "--watch-namespaces",
        ),
        (
            format!("env: [{{name: NS, {own}}}], args: ['--watch-namespace=$(NS)']"),
            "--watch-namespace",
        ),
        (
            format!("env: [{{name: POD_NAMESPACE, {own}}}, {{name: WATCH_NAMESPACE, value: ''}}]"),
            "",
        ),
    ] {
        let input = operator(&[PODS]).replace("image: app", &format!("image: app, {settings}"));
        let said = doubts(&run(&input, |_| {}));
        assert!(
            said.contains(named) && said.is_empty() == named.is_empty(),
            "{settings}: {said}"
        );
        assert_eq!(
            doubts(&run(&input, |options| options.namespaces.clear())),
            ""
        );
    }
}

#[test]
fn rights_on_its_own_kinds_in_one_namespace_alone_are_named() {
    let kind = crd("widgets", "Widget", "Namespaced");
    let local = role("Role", "app", &[WIDGETS])
        + &binding("RoleBinding", "app", "Role/app")
        + &workload("apps/v1", "Deployment", "app", "app");
    assert!(doubts(&run(&(local + &kind), |_| {})).contains("only in its own namespace"));
    let wide = operator(&[WIDGETS]) + &kind;
    assert_eq!(doubts(&run(&wide, |_| {})), "");
    assert_eq!(
        doubts(&run(&wide, |options| options.namespaces =
            vec!["team-*".parse().unwrap()])),
        ""
    );
}

#[test]
fn a_hook_that_writes_crds_is_named() {
    let rule = "{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [create, patch]}";
    let input = role("ClusterRole", "app", &[rule])
        + &binding("ClusterRoleBinding", "app", "ClusterRole/app")
        + &workload(
            "batch/v1",
            "Job",
            "crds, annotations: {helm.sh/hook: pre-install}",
            "app",
        )
        + &crd("widgets", "Widget", "Namespaced");
    assert!(doubts(&run(&input, |_| {})).contains("Job ops/crds is a hook that writes CRDs"));
}

#[test]
fn a_role_that_the_settings_name_is_not_optional_if_the_operator_can_bind_it() {
    let binds = format!("{{apiGroups: [{RBAC}], resources: [rolebindings], verbs: [create]}}");
    let rest = role("ClusterRole", "worker", &[PODS])
        + &document("v1", "ConfigMap", "settings", "data: {podRole: worker}");
    for (rule, phase) in [(binds.as_str(), Shared), (PODS, Optional)] {
        let confined = run(&(operator(&[rule]) + &rest), |_| {});
        assert_eq!(names(&confined.phases[phase]), ["ClusterRole worker"]);
    }
}

#[test]
fn a_webhook_whose_ca_comes_from_another_install_says_so() {
    let webhook = |metadata| {
        let version = "admissionregistration.k8s.io/v1";
        document(version, "ValidatingWebhookConfiguration", metadata, "")
    };
    let warns = |input: &str| (run(input, |_| {}).request()).contains("get their CA from");
    let asking = webhook("app, annotations: {cert-manager.io/inject-ca-from: ops/app}");
    let injector = crd("issuers", "Issuer", "Namespaced").replace("example.com", "cert-manager.io");
    assert!(warns(&asking));
    assert!(!warns(&webhook("app")));
    assert!(!warns(&(asking + &injector)));
}
