//! Where each right goes.

use corral_confine::{Installer, confine, report::Verdict};

use crate::install::*;

#[test]
fn an_install_that_needs_only_what_the_tenant_holds_asks_nothing_and_has_no_cluster_role() {
    let confined = run(
        &(operator(&[PODS]) + &workload("apps/v1", "Deployment", "cache", "other")),
        |_| {},
    );
    let expected = [
        "Role ops/corral:ops:app",
        "Role team/corral:ops:app",
        "RoleBinding ops/corral:ops:app",
        "RoleBinding team/corral:ops:app",
        "ConfigMap ops/corral-scope-app",
        "Deployment ops/app",
        "Deployment ops/cache",
    ];
    assert_eq!(names(&confined.phases[Tenant]), expected);
    assert!(confined.phases[Admin].is_empty());
    assert_eq!(confined.report.verdict(), Verdict::Confined);
    assert!(sidecar(&confined, "app").starts_with("proxy"));
    assert_eq!(sidecar(&confined, "cache"), "");
    assert_reports(&confined, "the old bindings are gone: `app`");
}

#[test]
fn one_rule_of_both_scopes_is_split_and_pairs_that_do_not_exist_are_reported() {
    let mixed = "{apiGroups: ['', apps], resources: [nodes, pods, pods/status], verbs: [get]}";
    let confined = run(
        &operator(&[mixed, "{nonResourceURLs: [/metrics], verbs: [get]}", "null"]),
        |_| {},
    );
    assert_eq!(cluster_wide(&confined), ["get on nodes", "get on /metrics"]);
    assert!(
        may(&confined, "team", "get", "", "pods") && !may(&confined, "other", "get", "", "pods")
    );
    assert_reports(
        &confined,
        "no such resource.\n```text\napp:\n  get on nodes, pods, pods/status (apps)\n",
    );
    assert_eq!(confined.report.verdict(), Verdict::ReadsClusterObjects);
}

#[test]
fn a_role_moves_for_rights_the_tenant_lacks_loses_what_does_not_exist_and_hands_over_its_urls() {
    let own =
        |rule| role("Role", "own", &[PODS, rule]) + &binding("RoleBinding", "own", "Role/own");
    let pair = ["Role ops/own", "RoleBinding ops/own"];
    let lacking = run(
        &own("{apiGroups: [''], resources: [pods], verbs: ['*']}"),
        |_| {},
    );
    assert_eq!(names(&lacking.phases[Admin]), pair);

    let void = run(
        &own("{apiGroups: [apps], resources: [secrets], verbs: [get]}"),
        |_| {},
    );
    assert_eq!(names(&void.phases[Tenant]), pair);
    assert_reports(&void, "get on secrets (apps)");

    let urls = run(&own("{nonResourceURLs: [/metrics], verbs: [get]}"), |_| {});
    assert_eq!(names(&urls.phases[Tenant]), pair);
    assert_eq!(cluster_wide(&urls), ["get on /metrics"]);
    assert!(!may(&urls, "team", "get", "", "pods"));
}

#[test]
fn a_role_binding_to_the_charts_cluster_role_needs_no_admin_if_the_tenant_holds_its_rights() {
    let chart = |rule| {
        role("ClusterRole", "shared", &[rule]) + &binding("RoleBinding", "b", "ClusterRole/shared")
    };
    let held = run(&chart(PODS), |_| {});
    assert!(
        held.phases[Admin].is_empty()
            && may(&held, "ops", "list", "", "pods")
            && !may(&held, "team", "list", "", "pods")
    );
    let lacking = run(
        &chart("{apiGroups: [''], resources: [pods/status], verbs: [patch]}"),
        |_| {},
    );
    assert_eq!(names(&lacking.phases[Shared]), ["ClusterRole shared"]);
    assert_eq!(names(&lacking.phases[Admin]), ["RoleBinding ops/b"]);
    let view = run(&binding("RoleBinding", "b", "ClusterRole/view"), |_| {});
    assert_eq!(names(&view.phases[Tenant]), ["RoleBinding ops/b"]);
}

#[test]
fn cluster_admin_is_bound_in_the_scope_only_and_is_guarded_there() {
    let confined = run(
        &binding("ClusterRoleBinding", "all", "ClusterRole/cluster-admin"),
        |_| {},
    );
    assert_eq!(cluster_wide(&confined), [MARK, "get on /metrics"]);
    assert!(
        may(&confined, "team", "delete", "example.com", "widgets")
            && !may(&confined, "other", "get", "", "secrets")
    );
    for (verb, group, resource) in [
        ("escalate", RBAC, "roles"),
        ("bind", RBAC, "clusterroles"),
        ("impersonate", "", "serviceaccounts"),
    ] {
        assert!(!may(&confined, "team", verb, group, resource), "{verb}");
    }
    assert_eq!(confined.report.verdict(), Verdict::ConfinedByPolicy);
    for text in [
        "may change nothing on a Namespace",
        "quotas",
        "persistentvolumes",
        "No workload in the input",
        "initContainers:",
    ] {
        assert_reports(&confined, text);
    }
}

#[test]
fn a_role_that_we_cannot_see_is_bound_in_the_scope_and_reported_as_unread() {
    let input = binding("ClusterRoleBinding", "b", "ClusterRole/theirs");
    let confined = run(&input, |_| {});
    assert_eq!(
        names(&confined.phases[Admin]),
        [
            "RoleBinding ops/corral:ops:app:theirs",
            "RoleBinding team/corral:ops:app:theirs"
        ]
    );
    assert_reports(&confined, "serviceaccount:ops/app: theirs");
    let strict = run(&input, |options| options.strict = true);
    assert!(strict.phases[Admin].is_empty());
    assert_reports(&strict, "their rules are unknown: `theirs`");
}

#[test]
fn aggregation_is_resolved_and_roles_for_people_are_optional() {
    let whole = document(
        &format!("{RBAC}/v1"),
        "ClusterRole",
        "whole",
        "aggregationRule: {clusterRoleSelectors: [{matchLabels: {part: 'true'}}]}",
    );
    let input = whole
        + &role("ClusterRole", "part, labels: {part: 'true'}", &[PODS])
        + &role("ClusterRole", "spare", &[NODES])
        + &role(
            "ClusterRole",
            &format!("extra, labels: {{{RBAC}/aggregate-to-admin: 'true'}}"),
            &[PODS],
        )
        + &binding("ClusterRoleBinding", "b", "ClusterRole/whole");
    let confined = run(&input, |_| {});
    assert!(may(&confined, "team", "list", "", "pods"));
    assert_eq!(
        names(&confined.phases[Optional]),
        ["ClusterRole extra", "ClusterRole spare"]
    );
    assert_reports(
        &confined,
        "all who hold admin, edit or view.\n  - `ClusterRole: extra`",
    );
}

#[test]
fn writes_narrow_to_the_installs_own_crds_unless_it_creates_more() {
    let on_crds = |verbs| {
        format!(
            "{{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [{verbs}]}}"
        )
    };
    let chart = |verbs| operator(&[&on_crds(verbs)]) + &crd("widgets", "Widget", "Namespaced");
    let confined = run(&chart("list, patch"), |_| {});
    let crds = "customresourcedefinitions.apiextensions.k8s.io";
    assert_eq!(
        cluster_wide(&confined),
        [
            format!("list on {crds}"),
            format!("patch on {crds} named widgets.example.com")
        ]
    );
    assert_eq!(sidecar(&confined, "app"), "");
    assert_eq!(
        cluster_wide(&run(&chart("create, patch"), |_| {})),
        [format!("create, patch on {crds}")]
    );
}

#[test]
fn cluster_scoped_writes_under_a_partial_view_and_unknown_resources_are_called_out() {
    let rules = [
        PODS,
        "{apiGroups: ['', other.io], resources: [persistentvolumes], verbs: [delete]}",
    ];
    let confined = run(&operator(&rules), |_| {});
    assert_eq!(cluster_wide(&confined), ["delete on persistentvolumes"]);
    assert_reports(
        &confined,
        "namespaces they cannot see.\n  - `serviceaccount:ops/app`",
    );
    assert_reports(
        &confined,
        "name it in `--keep-cluster`.\n  - `persistentvolumes.other.io`",
    );
}

#[test]
fn a_verb_of_its_own_on_a_name_of_its_own_stays_cluster_wide() {
    let rule = "{apiGroups: [example.com, other.io], resources: [stamps], verbs: [approve, get]}";
    let confined = run(
        &(operator(&[rule]) + &crd("widgets", "Widget", "Cluster")),
        |_| {},
    );
    assert_eq!(cluster_wide(&confined), ["approve on stamps.example.com"]);
}

#[test]
fn an_account_that_holds_its_rights_through_a_group_gets_the_sidecar() {
    let account = "{kind: ServiceAccount, name: app, namespace: ops}";
    for subject in [
        "{kind: Group, name: 'system:serviceaccounts:ops'}",
        "{kind: User, name: 'system:serviceaccount:ops:app'}",
    ] {
        assert_ne!(
            sidecar(
                &run(&operator(&[PODS]).replace(account, subject), |_| {}),
                "app"
            ),
            ""
        );
    }
}

#[test]
fn a_hook_gets_its_scope_as_arguments_and_its_rbac_from_earlier_hooks() {
    let hook = "app, annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: '-5'}";
    let input = role("ClusterRole", hook, &[PODS, NODES])
        + &binding("ClusterRoleBinding", hook, "ClusterRole/app")
        + &workload("batch/v1", "Job", hook, "app");
    let confined = run(&input, |_| {});
    assert!(sidecar(&confined, "app").contains("ops,team"));
    let hooks: Vec<_> = confined.phases[Tenant]
        .iter()
        .map(|object| {
            (
                object.kind(),
                object.annotation("helm.sh/hook").unwrap(),
                object.annotation("helm.sh/hook-weight").unwrap(),
            )
        })
        .collect();
    let (role, binding) = (
        ("Role", "pre-install", "-7"),
        ("RoleBinding", "pre-install", "-6"),
    );
    assert_eq!(
        hooks,
        [role, role, binding, binding, ("Job", "pre-install", "-5")]
    );
    assert!(
        confined.phases[Admin]
            .iter()
            .all(|object| object.annotation("helm.sh/hook").is_none())
    );
}

#[test]
fn no_snippet_is_offered_for_an_account_outside_the_scope() {
    let input = binding("ClusterRoleBinding", "b", "ClusterRole/view")
        .replace("namespace: ops", "namespace: kube-system");
    assert!(!run(&input, |_| {}).request().contains("initContainers"));
}

#[test]
fn a_wildcard_s_losses_name_lone_subresources_and_only_verbs_that_exist() {
    let lone = "{apiGroups: ['*'], resources: [nodes/proxy, tokenreviews], verbs: [get, create]}";
    let confined = run(&operator(&[lone]), |_| {});
    assert_reports(&confined, "  get, create on nodes/proxy\n");
    assert_reports(
        &confined,
        "  create on tokenreviews (authentication.k8s.io)\n",
    );
}

#[test]
fn a_way_out_counts_even_if_the_tenant_may_grant_it() {
    let rule = format!("{{apiGroups: [{RBAC}], resources: [roles], verbs: [escalate]}}");
    for (kind, name) in [("Role", "Role/app"), ("ClusterRole", "ClusterRole/app")] {
        let text = role(kind, "app", &[&rule]) + &binding("RoleBinding", "app", name);
        let mut installer = Installer::assumed(&options().scope());
        for rights in installer.rights.values_mut() {
            *rights = corral_rbac::builtin::cluster_role("cluster-admin").unwrap();
        }
        let confined = confine(read(&text), &options(), installer).unwrap();
        assert!(confined.phases[Admin].is_empty());
        assert_eq!(confined.report.verdict(), Verdict::CanEscape, "{text}");
    }
}

#[test]
fn a_pod_outside_the_scope_can_escape_whichever_account_it_runs_as() {
    let agent = workload(
        "apps/v1",
        "DaemonSet",
        "agent, namespace: kube-system",
        "app",
    );
    let borrowed = run(&agent, |_| {});
    assert_eq!(borrowed.report.verdict(), Verdict::CanEscape);
    assert_reports(
        &borrowed,
        "other people's namespaces. The input asks for it with `DaemonSet kube-system/agent`",
    );
    let account = document("v1", "ServiceAccount", "app, namespace: kube-system", "");
    assert_eq!(
        run(&(account + &agent), |_| {}).report.verdict(),
        Verdict::CanEscape
    );
}

#[test]
fn a_part_that_is_added_to_an_aggregated_role_later_applies_in_the_scope_only() {
    let aggregate = |metadata, label| {
        let rule = format!(
            "aggregationRule: {{clusterRoleSelectors: [{{matchLabels: {{{label}: 'true'}}}}]}}"
        );
        document(&format!("{RBAC}/v1"), "ClusterRole", metadata, &rule)
    };
    let input = aggregate("whole", "outer")
        + &aggregate("middle, labels: {outer: 'true'}", "inner")
        + &binding("ClusterRoleBinding", "b", "ClusterRole/whole");
    for label in ["outer", "inner"] {
        let later = role(
            "ClusterRole",
            &format!("later, labels: {{{label}: 'true'}}"),
            &[PODS],
        );
        let cluster = [both(&run(&input, |_| {})), read(&later)].concat();
        assert_eq!(
            granted(&cluster, Some("team")).describe(),
            ["get, list, watch on pods"]
        );
        assert!(granted(&cluster, Some("other")).is_empty());
    }
}

#[test]
fn a_bound_role_that_is_also_a_part_of_a_role_outside_the_input_is_kept() {
    let input = role(
        "ClusterRole",
        "app, labels: {example.com/aggregate-to-all: 'true'}",
        &[PODS],
    ) + &binding("ClusterRoleBinding", "app", "ClusterRole/app");
    assert_eq!(
        names(&run(&input, |_| {}).phases[Optional]),
        ["ClusterRole app"]
    );
}
