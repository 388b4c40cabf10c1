//! Each option that changes the split.

use corral_confine::{Options, report::Verdict};

use crate::install::*;

const STATUS: &str = "{apiGroups: [''], resources: [pods/status], verbs: [update]}";
const CRDS: &str = "customresourcedefinitions.apiextensions.k8s.io";

fn parsed<T: std::str::FromStr<Err: std::fmt::Debug>>(texts: &[&str]) -> Vec<T> {
    texts.iter().map(|text| text.parse().unwrap()).collect()
}

#[test]
fn an_existing_cluster_role_takes_the_place_of_every_generated_one() {
    let confined = run(&operator(&[PODS, STATUS, NODES]), |options| {
        options.cluster_role = Some("approved".into())
    });
    assert!(
        both(&confined)
            .iter()
            .all(|object| !object.kind().ends_with("Role"))
    );
    let bound: Vec<_> = confined.phases[Admin]
        .iter()
        .map(|binding| {
            (
                binding.namespace().unwrap(),
                binding.text_at("/roleRef/name"),
            )
        })
        .collect();
    assert_eq!(bound, [("ops", "approved"), ("team", "approved")]);
    assert_reports(&confined, "- pods/status");
    assert_reports(&confined, "kind: ClusterRoleBinding");
}

#[test]
fn delegation_grants_bind_on_one_role_and_leaves_its_bindings_to_the_tenant() {
    let confined = run(&operator(&[STATUS]), |options| {
        options.delegate_to = "user:ada".parse().ok()
    });
    assert!(
        names(&confined.phases[Tenant])
            .contains(&"RoleBinding team/corral:ops:app:namespaced".into())
    );
    assert_reports(
        &confined,
        &format!("bind on clusterroles ({RBAC}) named corral:ops:app:namespaced"),
    );
    assert_eq!(cluster_wide(&confined), [""; 0]);
}

#[test]
fn custom_resources_can_be_given_to_the_tenant_who_then_applies_the_installs_own() {
    let input = crd("widgets", "Widget", "Namespaced")
        + &crd("globals", "Global", "Cluster")
        + &document("example.com/v1", "Widget", "w", "");
    let confined = run(&input, |options| {
        options.custom_resources_to = "group:team".parse().ok()
    });
    assert_eq!(names(&confined.phases[Tenant]), ["Widget ops/w"]);
    assert_reports(&confined, "patch, delete on widgets (example.com)\n");
}

#[test]
fn with_no_cluster_objects_the_sidecar_stands_in_for_reads_and_the_rest_is_lost() {
    let read_crds = "{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list]}";
    let namespaces = "{apiGroups: [''], resources: [namespaces], verbs: [list]}";
    let harmless = run(&operator(&[PODS, read_crds, namespaces]), |options| {
        options.no_cluster_objects = true
    });
    assert_eq!(render::losses(&harmless.report), [""; 0]);
    assert!(sidecar(&harmless, "app").contains("customresourcedefinitions=derive"));

    let input = operator(&[NODES, "{apiGroups: [''], resources: [pods], verbs: ['*']}"])
        + &crd("widgets", "Widget", "Namespaced");
    let lossy = run(&input, |options| options.no_cluster_objects = true);
    assert!(lossy.phases[Admin].is_empty() && may(&lossy, "team", "delete", "", "pods"));
    assert!(sidecar(&lossy, "app").contains("nodes=empty"));
    let expected = [
        "CustomResourceDefinition: widgets.example.com",
        "app: * on pods",
        "app: get on nodes",
        "app: list, watch on nodes (lists come back empty)",
    ];
    assert_eq!(render::losses(&lossy.report), expected);
}

#[test]
fn with_no_cluster_objects_no_url_is_said_to_be_kept() {
    let input = operator(&["{nonResourceURLs: ['*'], verbs: ['*']}"]);
    let confined = run(&input, |options| options.no_cluster_objects = true);
    assert_eq!(
        render::losses(&confined.report),
        ["app: get on /metrics (URL)"]
    );
    assert!(cluster_wide(&confined).is_empty());
}

#[test]
fn naming_resources_confines_those_and_leaves_the_rest_cluster_wide() {
    let rules = [
        "{apiGroups: [''], resources: [secrets, events, namespaces], verbs: [list]}",
        "{apiGroups: [example.com, apps], resources: ['*'], verbs: [list]}",
    ];
    let confined = run(&operator(&rules), |options| {
        options.resources = parsed(&["secrets", "deployments"])
    });
    assert_eq!(
        cluster_wide(&confined),
        ["list on events, namespaces", "list on *.example.com"]
    );
    let arguments = "--resources=secrets --resources=deployments --resources=apps/* --cluster-resource=namespaces=pass";
    assert!(sidecar(&confined, "app").contains(arguments));

    let skipping = run(&operator(&[EVERYTHING]), |options| {
        options.skip_resources = parsed(&["configmaps"])
    });
    assert_eq!(cluster_wide(&skipping), ["* on configmaps", MARK]);
}

#[test]
fn a_wildcard_keeps_the_cluster_scoped_rights_that_flags_name() {
    let confined = run(&operator(&[EVERYTHING]), |options| {
        options.keep_cluster = parsed(&["issuers.other.io"]);
        options.cluster_resources =
            parsed(&["crds=pass", "core/nodes=names:a", "storageclasses=empty"]);
    });
    let expected = [
        MARK.to_owned(),
        "get, list, watch on nodes named a".into(),
        format!("get, list, watch on {CRDS}"),
        "* on issuers.other.io, issuers.other.io/status".into(),
        "update on issuers.other.io/finalizers".into(),
    ];
    assert_eq!(cluster_wide(&confined), expected);
    assert!(sidecar(&confined, "app").contains("--cluster-resource=core/nodes=names:a"));
}

#[test]
fn strict_drops_each_way_out_and_keeps_the_rest() {
    let input = operator(&[
        EVERYTHING,
        NODES,
        "{apiGroups: [''], resources: [nodes], verbs: [patch]}",
    ]) + &role(
        "Role",
        "lease, namespace: kube-system",
        &["{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [update]}"],
    ) + &binding("RoleBinding", "lease, namespace: kube-system", "Role/lease")
        + &binding("RoleBinding", "all", "ClusterRole/cluster-admin");
    let confined = run(&input, |options| options.strict = true);
    assert_eq!(confined.report.verdict(), Verdict::ConfinedByPolicy);
    assert_eq!(cluster_wide(&confined), [MARK, "get, list, watch on nodes"]);
    assert!(may(&confined, "team", "create", "apps", "deployments"));
    assert!(!may(
        &confined,
        "kube-system",
        "update",
        "coordination.k8s.io",
        "leases"
    ));
    assert_reports(&confined, "likely to stop: inspecting or managing nodes.");

    // With no guards, the wildcard must lose what they would have limited.
    let old = run(&input, |options| {
        options.strict = true;
        options.kube_version = "1.29".parse().ok();
    });
    assert_eq!(old.report.verdict(), Verdict::ReadsClusterObjects);
    assert!(may(&old, "team", "create", "apps", "deployments"));
    assert!(!may(&old, "ops", "patch", "", "namespaces"));
}

#[test]
fn options_that_do_not_fit_the_input_are_refused_with_the_remedy() {
    for (options, expected) in [
        (
            Options {
                image: None,
                ..options()
            },
            "Deployment ops/app needs the sidecar",
        ),
        (
            Options {
                resources: parsed(&["secret"]),
                ..options()
            },
            "did you mean \"secrets\"",
        ),
        (
            Options {
                keep_cluster: parsed(&["clusterissuers"]),
                ..options()
            },
            "name it in full",
        ),
        (
            Options {
                keep_cluster: parsed(&["secrets"]),
                ..options()
            },
            "--skip-resources",
        ),
    ] {
        let message = try_run(&operator(&[PODS]), &options)
            .unwrap_err()
            .to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn naming_resources_keeps_an_aggregated_role_live_without_them() {
    let selector = "aggregationRule: {clusterRoleSelectors: [{matchLabels: {part: 'true'}}]}";
    let part = |name, resources| {
        role(
            "ClusterRole",
            &format!("{name}, labels: {{part: 'true'}}"),
            &[&format!(
                "{{apiGroups: [''], resources: [{resources}], verbs: [list]}}"
            )],
        )
    };
    let input = document(&format!("{RBAC}/v1"), "ClusterRole", "whole", selector)
        + &part("first", "secrets, pods")
        + &binding("ClusterRoleBinding", "b", "ClusterRole/whole");
    let confined = run(&input, |options| options.resources = parsed(&["secrets"]));
    let later = [both(&confined), read(&part("later", "nodes"))].concat();
    assert_eq!(granted(&later, None).describe(), ["list on nodes, pods"]);
    assert!(may(&confined, "team", "list", "", "secrets"));
    assert_reports(&confined, "added to its aggregated roles");

    let shared = input + &binding("RoleBinding", "r, namespace: other", "ClusterRole/first");
    let copied = run(&shared, |options| options.resources = parsed(&["secrets"]));
    assert!(may(&copied, "other", "list", "", "secrets"));
    assert_eq!(cluster_wide(&copied), ["list on pods"]);
    assert_reports(&copied, "copied as they stand");
}

#[test]
fn an_existing_role_that_is_built_in_counts_in_the_verdict() {
    let verdict = |role: &str| {
        run(&operator(&[PODS]), |options| {
            options.cluster_role = Some(role.into())
        })
        .report
        .verdict()
    };
    assert_eq!(
        [verdict("view"), verdict("cluster-admin")],
        [Verdict::Confined, Verdict::CanEscape]
    );
}

#[test]
fn a_cluster_scoped_rule_in_a_role_is_no_loss() {
    let confined = run(
        &(role("Role", "r", &[PODS, NODES]) + &binding("RoleBinding", "r", "Role/r")),
        |options| options.no_cluster_objects = true,
    );
    assert!(
        render::losses(&confined.report).is_empty() && may(&confined, "ops", "list", "", "pods")
    );
    assert_reports(&confined, "allow no request where they are bound");
}

#[test]
fn confining_twice_does_not_repeat_the_tenant_s_own_grants() {
    let confine = |text: &str| {
        let confined = run(text, |options| {
            options.delegate_to = Some("user:ada".parse().unwrap());
            options.custom_resources_to = options.delegate_to.clone();
        });
        corral_manifest::yaml::write(&both(&confined))
    };
    let widgets = "{apiGroups: [example.com], resources: [widgets], verbs: ['*']}";
    let once = confine(&(crd("widgets", "Widget", "Namespaced") + &operator(&[widgets])));
    assert_eq!(confine(&once), once);
}

#[test]
fn strict_limits_a_webhook_on_resources_that_are_not_confined() {
    let hooks = "webhooks: [{name: a.example.com, rules: [{apiGroups: [''], resources: [pods]}]}]";
    let text = document(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        "app",
        hooks,
    );
    for (strict, verdict) in [(false, Verdict::CanEscape), (true, Verdict::Confined)] {
        let confined = run(&text, |options| {
            options.resources = vec!["secrets".parse().unwrap()];
            options.strict = strict;
        });
        assert_eq!(confined.report.verdict(), verdict);
        let selector = &confined.phases[Admin][0].value()["webhooks"][0]["namespaceSelector"];
        assert_eq!(selector.is_object(), strict);
    }
}
