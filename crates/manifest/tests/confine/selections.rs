//! Scopes by glob, skip list or selector.

use corral_manifest::{
    confine::{Confined, Options, Selection},
    yaml,
};

use crate::install::*;

fn selection(pattern: &str, skip: &[&str], selector: Option<&str>) -> Option<Selection> {
    Some(Selection {
        patterns: vec![pattern.parse().unwrap()],
        skip: skip.iter().map(|one| one.parse().unwrap()).collect(),
        selector: selector.map(|text| text.parse().unwrap()),
        grant_namespace: None,
    })
}

fn keepers(confined: &Confined) -> Vec<String> {
    let all = confined
        .admin
        .iter()
        .filter(|one| one.kind() == "Deployment");
    all.map(|one| one.value()["spec"]["template"]["spec"]["containers"][0]["args"].to_string())
        .collect()
}

#[test]
fn grant_and_the_sidecar_leave_out_every_installs_grant() {
    let confined = run(&operator(&[PODS]), |o| {
        o.selection = selection("*", &["old-*"], None)
    });
    let skip = "--skip-namespaces=old-*,kube-corral*";
    assert!(keepers(&confined)[0].contains(skip) && sidecar(&confined, "app").contains(skip));
    assert_eq!(
        names(&confined.tenant).len(),
        1,
        "only the workload is hers"
    );
    assert_eq!(
        cluster_wide(&confined).len(),
        1,
        "only the list of namespaces"
    );
    assert!(may(&confined, "ops", "list", "", "pods"));
    assert_reports(&confined, "control plane's namespace");

    let safer = run(&operator(&[PODS]), |o| {
        o.selection = selection("*", &["kube-*"], None)
    });
    assert!(
        !safer
            .report
            .markdown()
            .contains("control plane's namespace")
    );
}

#[test]
fn existing_unread_and_aggregated_roles_are_kept_by_grant_too() {
    let bound = |text: &str, change: fn(&mut Options)| {
        keepers(&run(text, |options| {
            options.selection = selection("team-*", &[], None);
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
    let by_label = |rules: &[&str]| {
        run(&operator(rules), |o| {
            o.selection = selection("*", &[], Some("tier=web"))
        })
    };
    let plain = by_label(&[PODS]);
    assert_reports(&plain, "Make sure that tenants can't: `tier=web`");
    assert!(
        !plain
            .report
            .markdown()
            .contains("change the scope themselves")
    );
    let labeller = by_label(&["{apiGroups: [''], resources: [namespaces], verbs: [patch]}"]);
    assert_reports(
        &labeller,
        "change the scope themselves: `the install's own accounts`",
    );
}

#[test]
fn a_policy_binding_that_no_selector_can_limit_is_a_way_out() {
    let version = "admissionregistration.k8s.io/v1";
    let text = document(
        version,
        "ValidatingAdmissionPolicyBinding",
        "check",
        "spec: {}",
    );
    let by_glob = run(&text, |o| o.selection = selection("team-*", &[], None));
    assert_reports(&by_glob, "Verdict: can escape");
    let by_label = run(&text, |o| o.selection = selection("*", &[], Some("tier")));
    assert_reports(&by_label, "Verdict: confined");
    assert!(yaml::write(&by_label.admin).contains("operator: Exists"));
}

#[test]
fn its_own_output_is_refused() {
    let confined = run(&operator(&[PODS]), |o| {
        o.selection = selection("team-*", &[], None)
    });
    let again = try_run(&yaml::write(&both(&confined)), &options());
    assert!(again.unwrap_err().to_string().contains("already confined"));
}

#[test]
fn long_names_still_fit_a_label() {
    let confined = run(&operator(&[PODS]), |options| {
        options.namespace = "n".repeat(63);
        options.selection = selection("team-*", &[], None);
    });
    let ours = confined
        .admin
        .iter()
        .filter(|one| !one.group().starts_with("rbac"));
    let lengths: Vec<_> = ours.map(|one| one.name().len()).collect();
    assert!(
        lengths.len() >= 3 && lengths.iter().all(|length| *length <= 63),
        "{lengths:?}"
    );
}
