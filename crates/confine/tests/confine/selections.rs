//! Scopes by glob, skip list or selector.

use corral_confine::{Confined, Installer, Options, confine};
use corral_manifest::yaml;
use corral_rbac::{Right, builtin};

use crate::install::*;

fn select(options: &mut Options, pattern: &str, skip: &[&str], selector: Option<&str>) {
    options.namespaces = vec![pattern.parse().unwrap()];
    options.skip_namespaces = skip.iter().map(|one| one.parse().unwrap()).collect();
    options.namespace_selector = selector.map(|text| text.parse().unwrap());
}

fn grants(confined: &Confined) -> Vec<String> {
    let all = confined.phases[Admin]
        .iter()
        .filter(|one| one.kind() == "Deployment");
    all.map(|one| one.value()["spec"]["template"]["spec"]["containers"][0]["args"].to_string())
        .collect()
}

#[test]
fn grant_and_the_sidecar_leave_out_every_installs_grant() {
    let confined = run(&operator(&[PODS]), |o| select(o, "*", &["old-*"], None));
    let skip = "--skip-namespaces=old-*,kube-corral*";
    assert!(grants(&confined)[0].contains(skip) && sidecar(&confined, "app").contains(skip));
    assert_eq!(
        names(&confined.phases[Tenant]).len(),
        1,
        "only the workload is the tenant's"
    );
    assert_eq!(
        cluster_wide(&confined).len(),
        1,
        "only the list of namespaces"
    );
    assert!(may(&confined, "ops", "list", "", "pods"));
    assert_reports(&confined, "control plane's namespace");

    let safer = run(&operator(&[PODS]), |o| select(o, "*", &["kube-*"], None));
    assert!(!safer.request().contains("control plane's namespace"));
}

#[test]
fn existing_unread_and_aggregated_roles_are_kept_by_grant_too() {
    let bound = |text: &str, change: fn(&mut Options)| {
        grants(&run(text, |options| {
            select(options, "team-*", &[], None);
            change(options);
        }))
        .join(" ")
    };
    let install = operator(&[PODS]);
    assert!(
        bound(&install, |o| o.cluster_role = Some("view".into())).contains("--cluster-role=view")
    );
    assert!(
        bound(&install, |o| o.aggregate = true).contains("--cluster-role=corral:ops:app:aggregate")
    );
    let unread = binding("ClusterRoleBinding", "app", "ClusterRole/$(HOME)");
    assert!(bound(&unread, |_| ()).contains("--cluster-role=$$(HOME)"));
    assert_eq!(bound(&operator(&[NODES]), |_| ()), "");
}

#[test]
fn whoever_can_set_the_label_is_named() {
    let by_label =
        |rules: &[&str]| run(&operator(rules), |o| select(o, "*", &[], Some("tier=web")));
    let plain = by_label(&[PODS]);
    assert_reports(&plain, "Make sure that tenants can't.\n  - `tier=web`");
    assert!(!plain.request().contains("can change the scope"));
    let labeller = by_label(&["{apiGroups: [''], resources: [namespaces], verbs: [patch]}"]);
    assert_reports(
        &labeller,
        "can change the scope.\n  - `serviceaccount:ops/app`",
    );
}

#[test]
fn a_binding_to_a_policy_outside_the_input_that_no_selector_can_limit_is_a_way_out() {
    let version = "admissionregistration.k8s.io/v1";
    let text = document(
        version,
        "ValidatingAdmissionPolicyBinding",
        "check",
        "spec: {}",
    );
    let by_glob = run(&text, |o| select(o, "team-*", &[], None));
    assert_reports(&by_glob, "Verdict: can escape");
    let by_label = run(&text, |o| select(o, "*", &[], Some("tier")));
    assert_reports(&by_label, "Verdict: serves the whole cluster");
    assert!(yaml::write(&by_label.phases[Admin]).contains("operator: Exists"));
}

#[test]
fn its_own_output_is_refused() {
    let confined = run(&operator(&[PODS]), |o| select(o, "team-*", &[], None));
    let again = try_run(&yaml::write(&both(&confined)), &options());
    assert!(again.unwrap_err().to_string().contains("already confined"));
}

#[test]
fn long_names_still_fit_a_label() {
    let home = "n".repeat(63);
    let input = operator(&[PODS]).replace("namespace: ops", &format!("namespace: {home}"));
    let confined = run(&input, |options| {
        options.namespace = home;
        select(options, "team-*", &[], None);
    });
    let ours = confined
        .asked()
        .filter(|one| !one.group().starts_with("rbac"));
    let lengths: Vec<_> = ours.map(|one| one.name().len()).collect();
    assert!(
        lengths.len() >= 3 && lengths.iter().all(|length| *length <= 63),
        "{lengths:?}"
    );
}

#[test]
fn every_risk_that_leads_to_grants_token_is_warned_of() {
    let warns = |right: Option<Right>| {
        let mut options = options();
        select(&mut options, "team-*", &[], None);
        let mut installer = Installer::assumed(&options.scope());
        installer.beside_grant = builtin::everyone();
        installer.beside_grant.extend(right);
        let confined = confine(read(&operator(&[PODS])), &options, installer).unwrap();
        confined.request().contains("could take its token")
    };
    for (verb, group, resource) in [
        ("create", "", "pods"),
        ("create", "", "pods/exec"),
        ("patch", "", "pods/ephemeralcontainers"),
        ("create", "", "secrets"),
        ("create", "", "serviceaccounts/token"),
        ("impersonate", "", "serviceaccounts"),
        ("patch", "apps", "deployments"),
        ("create", "apps", "statefulsets"),
        ("create", "batch", "cronjobs"),
    ] {
        let right = Right::new(verb, group, resource);
        assert!(warns(Some(right)), "{verb} on {resource}");
    }
    assert!(!warns(None) && !warns(Some(Right::new("list", "", "pods"))));
}
