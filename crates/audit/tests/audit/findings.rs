//! What is found, how grave it is, and where it is said to come from.

use corral_audit::{Audit, Family, Options};
use serde_json::{Value, json};

use crate::install::{access, aggregating, bind, found, grant, labelled, read, role};

fn severities(objects: &[Value], id: &str) -> Vec<Value> {
    found(&access(objects), id)
        .iter()
        .map(|found| found["severity"].clone())
        .collect()
}

#[test]
fn each_dangerous_right_is_found_at_its_rule() {
    for (id, rule) in [
        ("wildcards", "* example.com widgets"),
        ("secrets", "list - secrets"),
        ("secrets", "watch - secrets"),
        (
            "escalation",
            "escalate rbac.authorization.k8s.io clusterroles",
        ),
        ("escalation", "bind rbac.authorization.k8s.io roles"),
        ("impersonation", "impersonate - groups"),
        ("tokens", "create - serviceaccounts/token"),
        ("workloads", "create batch jobs"),
        ("exec", "get - pods/exec"),
        ("exec", "patch - pods/ephemeralcontainers"),
        ("nodes", "get - nodes/proxy"),
        ("nodes", "patch - nodes/status"),
        (
            "certificates",
            "update certificates.k8s.io certificatesigningrequests/approval",
        ),
        (
            "admission",
            "patch admissionregistration.k8s.io mutatingwebhookconfigurations",
        ),
        (
            "api-extensions",
            "update apiextensions.k8s.io customresourcedefinitions",
        ),
        ("olm", "create operators.coreos.com subscriptions"),
        ("volumes", "create - persistentvolumes"),
        ("namespaces", "patch - namespaces"),
        ("traffic", "patch - pods/status"),
        ("traffic", "patch - services/status"),
    ] {
        let found = found(&access(&grant("a", "", &["get - nodes", rule])), id);
        assert_eq!(found.len(), 1, "{rule}");
        assert_eq!(
            found[0]["sources"],
            json!([{"file": "in.yaml", "line": 1, "object": "ClusterRole a-", "field": "rules[1]"}])
        );
    }
}

#[test]
fn a_common_add_ons_cluster_scoped_kind_is_known_without_its_crd() {
    let rule = ["update gateway.networking.k8s.io gatewayclasses"];
    assert_eq!(
        severities(&grant("a", "", &rule), "cluster-writes"),
        ["medium"]
    );
    assert!(severities(&grant("a", "other", &rule), "outside-writes").is_empty());
}

#[test]
fn a_probe_that_everyone_may_make_is_rated_as_a_read() {
    for (verb, severity) in [("get", "medium"), ("head", "medium"), ("post", "high")] {
        let mut objects = grant("group:system:authenticated", "", &[]);
        objects[0]["rules"] = json!([{"verbs": [verb], "nonResourceURLs": ["/livez/ping"]}]);
        assert_eq!(severities(&objects, "everyone"), [severity], "{verb}");
    }
}

#[test]
fn accepting_cluster_writes_accepts_those_to_cluster_roles() {
    let objects = grant(
        "a",
        "",
        &["delete rbac.authorization.k8s.io clusterrolebindings"],
    );
    let audit = Audit::new(&access(&objects), &Options::default());
    let ids = Family::all().map(|family| family.id);
    let ids = Vec::from_iter(ids.filter(|id| audit.findings[0].answers_to(id)));
    assert_eq!(ids, ["cluster-roles", "cluster-writes"]);
}

#[test]
fn the_wider_the_reach_the_graver() {
    let graded = |namespace, rule| severities(&grant("a", namespace, &[rule]), "secrets");
    assert_eq!(graded("", "get - secrets"), ["critical"]);
    assert_eq!(graded("other", "get - secrets"), ["high"]);
    assert_eq!(graded("ops", "get - secrets"), ["medium"]);
    assert_eq!(graded("ops", "get - secrets tls"), ["low"]);
    let escalating = grant("a", "ops", &["escalate rbac.authorization.k8s.io roles"]);
    assert_eq!(severities(&escalating, "escalation"), ["high"]);
    assert!(severities(&grant("a", "ops", &["get - nodes/proxy"]), "nodes").is_empty());
}

#[test]
fn an_aggregated_right_is_traced_to_its_part_and_a_built_in_one_to_the_binding() {
    let part = labelled(role("ClusterRole", "part", &["list - secrets"]), "x");
    let install = [
        labelled(aggregating("middle", "x"), "y"),
        aggregating("top", "y"),
        part,
        bind("top", "a", ""),
        bind("edit", "b", ""),
    ];
    let found = found(&access(&install), "secrets");
    let sources: Vec<_> = found
        .iter()
        .map(|found| &found["sources"][0]["object"])
        .collect();
    assert_eq!(sources, ["ClusterRole part", "ClusterRoleBinding edit-b"]);
}

#[test]
fn roles_that_the_install_does_not_bind_are_audited_too() {
    let lone = role("ClusterRole", "lone", &["list - secrets"]);
    assert_eq!(
        severities(std::slice::from_ref(&lone), "secrets"),
        ["critical"]
    );
    assert_eq!(
        severities(&[lone.clone(), bind("view", "a", "ops")], "secrets"),
        ["medium"]
    );
    let found = found(
        &access(&[labelled(
            lone,
            "rbac.authorization.k8s.io/aggregate-to-view",
        )]),
        "secrets",
    );
    assert_eq!(found.len(), 1);
    assert_eq!(
        found[0]["message"],
        "every holder of clusterrole:view can read Secrets"
    );
}

#[test]
fn a_binding_to_everyone_or_to_an_unknown_role_is_found() {
    for everyone in [
        "group:system:authenticated",
        "group:system:unauthenticated",
        "group:system:serviceaccounts",
        "user:system:anonymous",
    ] {
        assert_eq!(
            severities(&[bind("view", everyone, "ops")], "everyone"),
            ["high"]
        );
        assert_eq!(
            severities(&[bind("edit", everyone, "")], "everyone"),
            ["critical"]
        );
        assert!(
            severities(
                &[bind("system:public-info-viewer", everyone, "")],
                "everyone"
            )
            .is_empty()
        );
    }
    assert!(severities(&[bind("view", "group:team", "ops")], "everyone").is_empty());
    assert_eq!(
        severities(&[bind("unknown", "a", "")], "unread-roles"),
        ["high"]
    );
}

#[test]
fn yaml_that_tools_read_differently_is_found_where_it_can_hide_a_right() {
    let lines = |kind: &str, rest: &str| {
        let group = if kind == "Role" {
            "rbac.authorization.k8s.io/"
        } else {
            ""
        };
        let text = format!("apiVersion: {group}v1\nkind: {kind}\nmetadata: {{name: a}}\n{rest}");
        found(&read(&text), "ambiguous-yaml")
            .iter()
            .map(|found| found["sources"][0]["line"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(lines("Role", "rules: []\nrules: []\n"), [5]);
    assert_eq!(lines("Role", "rules: []\n<<: {rules: []}\n"), [5]);
    assert_eq!(
        lines(
            "ConfigMap",
            &format!("items: [{}]\n", bind("view", "a", ""))
        ),
        [4]
    );
    assert_eq!(lines("ConfigMap", "...\nkind: Role\n").len(), 1);
    assert!(lines("ConfigMap", "data: {}\ndata: {}\n").is_empty());
}

/// The accounts along each path of `weak`, beside a strong account that runs a pod in `ops`.
fn paths(more: &[Value]) -> Vec<Vec<String>> {
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"serviceAccountName": "strong", "containers": []}});
    let install = [&grant("strong", "", &["list - secrets"]), more, &[pod]].concat();
    let accounts = |found: &Value| {
        assert_eq!(found["severity"], "critical");
        let steps = found["path"].as_array().unwrap().iter();
        steps
            .map(|step| {
                step["account"]
                    .as_str()
                    .unwrap()
                    .replace("serviceaccount:", "")
            })
            .collect()
    };
    let found = found(&access(&install), "paths");
    let own = found.iter().filter(|found| {
        found["subject"] == "serviceaccount:ops/weak" && found["clusterWide"] == true
    });
    own.map(accounts).collect()
}

#[test]
fn each_way_of_becoming_an_account_is_a_path() {
    for rule in [
        "create - pods",
        "patch apps deployments",
        "create - serviceaccounts/token strong",
        "impersonate - serviceaccounts",
        "create - pods/exec",
        "create,get - secrets",
    ] {
        assert_eq!(
            paths(&grant("weak", "ops", &[rule])),
            [["ops/strong"]],
            "{rule}"
        );
        assert!(paths(&grant("weak", "other", &[rule])).is_empty(), "{rule}");
    }
    for rule in [
        "create - serviceaccounts/token another",
        "create - pods/portforward",
        "get - secrets",
        "delete - pods",
    ] {
        assert!(paths(&grant("weak", "ops", &[rule])).is_empty(), "{rule}");
    }
    let token = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "t", "annotations": {"kubernetes.io/service-account.name": "strong"}}});
    assert_eq!(
        paths(&[grant("weak", "ops", &["get - secrets t"]), vec![token]].concat()).len(),
        1
    );
}

#[test]
fn a_path_may_have_several_steps_and_must_lead_somewhere_new() {
    let middle = grant("serviceaccount:other/middle", "ops", &["create - pods"]);
    let weak = grant("weak", "other", &["create - pods"]);
    assert_eq!(
        paths(&[middle, weak].concat()),
        [["other/middle", "ops/strong"]]
    );
    assert!(paths(&grant("weak", "", &["create - pods", "get - secrets"])).is_empty());
}

#[test]
fn every_family_has_a_page_that_the_manual_links() {
    let docs = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    let manual = std::fs::read_to_string(docs.join("audit.md")).unwrap();
    for Family { id, .. } in Family::all() {
        let page = format!("findings/{id}.md");
        assert!(
            docs.join(&page).is_file() && manual.contains(&page),
            "{page}"
        );
    }
}
