//! A guard lowers the rating of what it limits, and a policy that only looks like one hides nothing.

use corral_audit::{Audit, Diff, Options, Origin, render};
use corral_guard::{Guard, Scope, Selected};
use serde_json::{Value, json};

use crate::install::{access, bind, grant, role};

const WEBHOOKS: &str = "patch admissionregistration.k8s.io mutatingwebhookconfigurations";
const BINDINGS: &str = "create,delete rbac.authorization.k8s.io clusterrolebindings";
const CRDS: &str = "update apiextensions.k8s.io customresourcedefinitions";
const NAMESPACES: &str = "patch - namespaces";
const MARK: &str = "patch - namespaces kube-corral:guarded";
const PODS: &str = "create - pods";

/// The policy and the binding of a guard on the account `name` of `ops`.
fn guard_of(install: &str, name: &str, limit: &Value) -> Vec<Value> {
    let guard = Guard {
        install: install.into(),
        account: format!("system:serviceaccount:ops:{name}"),
        limit: serde_json::from_value(limit.clone()).unwrap(),
    };
    let objects = guard.objects(&format!("{}.{name}", guard.limit.subject()));
    objects.iter().map(|one| one.value().clone()).collect()
}

fn guard(limit: &Value) -> Vec<Value> {
    guard_of("ops", "a", limit)
}

fn with(mut value: Value, pointer: &str, part: Value) -> Value {
    *value.pointer_mut(pointer).unwrap() = part;
    value
}

fn webhooks() -> Value {
    let names = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["ops", "team-a"]});
    json!({"webhooks": {
        "names": ["own"], "creates": false, "limits": {"selectors": [[names]], "conditions": []},
        "namespaced": ["/pods"], "others": [], "groups": [],
    }})
}

fn roles(names: &[&str]) -> Value {
    json!({"clusterRoles": {"roles": names, "scope": {"names": ["ops"]}}})
}

fn namespaces() -> Value {
    json!({"namespaces": {"domains": ["example.com"], "holders": {"scope": {"names": ["ops"]}, "spared": []}}})
}

fn own_objects(resource: &str) -> Value {
    json!({"ownObjects": {"defined": [resource], "foreign": []}})
}

/// What the guards refer to: a cluster-scoped kind, and a role that reads.
fn shipped() -> Vec<Value> {
    let spec = json!({"group": "example.com", "scope": "Cluster", "names": {"plural": "widgets", "kind": "Widget"}});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.example.com"}, "spec": spec});
    vec![crd, role("ClusterRole", "reader", &["get - nodes"])]
}

/// The account `a` with one rule in `namespace`, or else cluster-wide, under a guard.
fn install(namespace: &str, rule: &str, limit: &Value) -> Vec<Value> {
    [guard(limit), grant("a", namespace, &[rule]), shipped()].concat()
}

fn audit(objects: &[Value], origin: Origin) -> Audit {
    let namespaces = vec!["team-*".parse().unwrap()];
    Audit::new(&access(objects), &Options { origin, namespaces })
}

/// The findings on `a` of the family `id`.
fn findings(objects: &[Value], origin: Origin, id: &str) -> Vec<Value> {
    let report: Value = serde_json::from_str(&render::json(&audit(objects, origin))).unwrap();
    let all = report["findings"].as_array().unwrap().iter();
    let own = all.filter(|found| found["id"] == id && found["subject"] == "serviceaccount:ops/a");
    own.cloned().collect()
}

fn is_limited(objects: &[Value], origin: Origin, id: &str) -> bool {
    let [found] = &findings(objects, origin, id)[..] else {
        panic!("there is not exactly one finding of {id}");
    };
    let is_limited = found["guards"] != json!([]);
    assert_eq!(found["severity"] == "low", is_limited, "{found}");
    is_limited
}

/// Asserts that the guard on the finding `id` does not count, and that the report says `why`.
#[track_caller]
fn assert_doubted(objects: &[Value], id: &str, why: &str) {
    assert!(!is_limited(objects, Origin::Install, id), "{why}");
    let details = findings(objects, Origin::Install, id)[0]["details"].to_string();
    assert!(details.contains(why), "{why} is not in {details}");
}

#[test]
fn each_kind_of_guard_limits_its_own_writes() {
    let holders = &namespaces()["namespaces"]["holders"];
    let olm = json!({"adminObjects": {"quotas": true, "olm": true, "holders": holders}});
    for (id, namespace, rule, limit) in [
        ("admission", "", WEBHOOKS, webhooks()),
        ("cluster-roles", "", BINDINGS, roles(&["reader"])),
        (
            "api-extensions",
            "",
            CRDS,
            json!({"definitions": {"names": ["widgets.example.com"]}}),
        ),
        (
            "api-extensions",
            "",
            "patch apiregistration.k8s.io apiservices",
            json!({"apiServices": {"names": []}}),
        ),
        (
            "cluster-writes",
            "",
            "* example.com widgets,widgets/status",
            own_objects("widgets.example.com"),
        ),
        ("namespaces", "ops", "patch * *", namespaces()),
        ("namespaces", "", "patch - namespaces ops", namespaces()),
        ("olm", "ops", "patch * *", olm),
    ] {
        let objects = install(namespace, rule, &limit);
        assert!(is_limited(&objects, Origin::Install, id), "{rule}");
        assert!(!is_limited(&objects[2..], Origin::Install, id), "{rule}");
    }
}

#[test]
fn what_a_guard_does_not_look_at_keeps_its_rating() {
    assert!(!is_limited(
        &install("ops", "patch * *", &namespaces()),
        Origin::Install,
        "olm"
    ));
    let rule = format!("{WEBHOOKS},mutatingadmissionpolicies");
    let found = findings(
        &install("", &rule, &webhooks()),
        Origin::Install,
        "admission",
    );
    let rated = |one: &Value| json!([one["severity"], one["rules"][0]["resources"]]);
    assert_eq!(
        Value::from_iter(found.iter().map(rated)),
        json!([
            ["critical", ["mutatingadmissionpolicies"]],
            ["low", ["mutatingwebhookconfigurations"]]
        ])
    );
}

#[test]
fn every_format_names_the_guard() {
    let objects = install("", WEBHOOKS, &webhooks());
    let audit = audit(&objects, Origin::Install);
    let diff = Diff::new(&access(&objects[..2]), &access(&objects));
    for report in [
        render::text(&audit),
        render::json(&audit),
        render::sarif(&audit),
        render::html("", &audit, None),
        render::diff_text(&diff),
        render::diff_markdown(&diff),
        render::diff_json(&diff),
    ] {
        assert!(
            report.contains("webhooks.a") && !report.contains("does not count"),
            "{report}"
        );
    }
}

#[test]
fn a_guard_that_is_not_in_force_hides_nothing() {
    let intact = install("", WEBHOOKS, &webhooks());
    for (index, pointer, part) in [
        (0, "/spec/failurePolicy", json!("Ignore")),
        (0, "/apiVersion", json!("admissionregistration.k8s.io/v9")),
        (1, "/spec/validationActions", json!(["Warn"])),
        (1, "/spec/policyName", json!("other")),
        (
            1,
            "/metadata",
            json!({"name": "webhooks.a", "annotations": {"helm.sh/hook": "test"}}),
        ),
    ] {
        let (mut replaced, mut repeated) = (intact.clone(), intact.clone());
        replaced[index] = with(intact[index].clone(), pointer, part);
        repeated.push(replaced[index].clone());
        for objects in [replaced, repeated] {
            assert!(
                !is_limited(&objects, Origin::Install, "admission"),
                "{pointer}"
            );
            assert!(
                Diff::new(&access(&intact), &access(&objects)).grows(),
                "{pointer}"
            );
        }
    }
    for (install, account) in [("ops", "b"), ("", "a"), ("team-a", "a")] {
        let objects = [
            guard_of(install, account, &webhooks()),
            grant("a", "", &[WEBHOOKS]),
        ];
        assert!(!is_limited(&objects.concat(), Origin::Install, "admission"));
    }
}

#[test]
fn a_guard_with_harmful_parameters_hides_nothing() {
    let by_label = json!([{"key": "a", "operator": "DoesNotExist"}]);
    for (pointer, part, why) in [
        ("limits/selectors", json!([]), "named namespaces"),
        ("limits/selectors", json!([[]]), "named namespaces"),
        (
            "limits/selectors",
            json!([webhooks()["webhooks"]["limits"]["selectors"][0], by_label]),
            "named namespaces",
        ),
        (
            "limits/selectors/0/0/operator",
            json!("NotIn"),
            "named namespaces",
        ),
        (
            "limits/selectors/0/0/values/1",
            json!("kube-system"),
            "reaches kube-system",
        ),
        ("namespaced/0", json!("*/*"), "match */*"),
        ("namespaced/0", json!("/nodes"), "match /nodes"),
        (
            "namespaced/0",
            json!("kyverno.io/clusterpolicies"),
            "match kyverno.io",
        ),
    ] {
        let limit = with(webhooks(), &format!("/webhooks/{pointer}"), part);
        assert_doubted(&install("", WEBHOOKS, &limit), "admission", why);
    }
    for (pointer, part, why) in [
        (
            "domains/0",
            json!("pod-security.kubernetes.io"),
            "keys under",
        ),
        ("domains/0", json!("kubernetes.io"), "keys under"),
        ("domains/0", json!("io"), "keys under"),
        ("holders/spared", json!(["namespaces UPDATE"]), "spares"),
        (
            "holders/scope/names/0",
            json!("team-a"),
            "does not hold ops",
        ),
        (
            "holders/scope",
            json!({"names": [], "selected": {"patterns": ["*"], "skips": [".+"], "labels": []}}),
            "does not hold ops",
        ),
    ] {
        let limit = with(namespaces(), &format!("/namespaces/{pointer}"), part);
        assert_doubted(&install("ops", NAMESPACES, &limit), "namespaces", why);
    }
    for name in ["cluster-admin", "view", "unknown"] {
        assert_doubted(
            &install("", BINDINGS, &roles(&[name])),
            "cluster-roles",
            name,
        );
    }
    let policies = own_objects("clusterpolicies.kyverno.io");
    for (id, rule, limit, why) in [
        ("namespaces", NAMESPACES, namespaces(), "every Namespace"),
        (
            "volumes",
            "create - persistentvolumes",
            own_objects("persistentvolumes."),
            "custom resource",
        ),
        (
            "cluster-writes",
            "create kyverno.io clusterpolicies",
            policies,
            "not in the input",
        ),
        (
            "api-extensions",
            CRDS,
            json!({"definitions": {"names": ["others.example.com"]}}),
            "not in the input",
        ),
    ] {
        assert_doubted(&install("", rule, &limit), id, why);
    }
}

#[test]
fn a_match_condition_keeps_webhooks_to_the_globs_that_are_served() {
    for (glob, suffix, counts) in [
        ("team-*", "", true),
        ("team-a?", "", true),
        ("t*", "", false),
        ("team-*|*", "", false),
        ("team-*", " || true", false),
    ] {
        let selected = Selected {
            patterns: vec![glob.into()],
            skips: Vec::new(),
            labels: Vec::new(),
        };
        let scope = Scope {
            names: vec!["ops".into()],
            selected: Some(selected),
        };
        let test = scope.admits_name("request.namespace");
        let expression =
            format!("!has(request.namespace) || request.namespace == '' || {test}{suffix}");
        let limits = json!({"conditions": [{"name": "scope", "expression": expression}]});
        let objects = install("", WEBHOOKS, &with(webhooks(), "/webhooks/limits", limits));
        assert_eq!(
            is_limited(&objects, Origin::Install, "admission"),
            counts,
            "{expression}"
        );
    }
}

#[test]
fn a_guard_that_some_right_leads_around_hides_nothing() {
    let and = |objects: &[Value], who, namespace, rule| {
        let extra = [
            role("ClusterRole", "extra", &[rule]),
            bind("extra", who, namespace),
        ];
        [objects, &extra].concat()
    };
    let objects = install(
        "",
        "patch example.com widgets",
        &own_objects("widgets.example.com"),
    );
    for (who, rule, why) in [
        (
            "a",
            "delete admissionregistration.k8s.io validatingadmissionpolicybindings",
            "delete it",
        ),
        (
            "b",
            "patch admissionregistration.k8s.io validatingadmissionpolicies own-objects.a",
            "delete it",
        ),
        (
            "group:system:serviceaccounts",
            "deletecollection admissionregistration.k8s.io *",
            "delete it",
        ),
        ("a", BINDINGS, "has no guard"),
    ] {
        assert_doubted(&and(&objects, who, "", rule), "cluster-writes", why);
    }
    let binder = [and(&objects, "a", "", BINDINGS), guard(&roles(&[]))].concat();
    assert!(is_limited(&binder, Origin::Install, "cluster-writes"));
    let unread = [objects, vec![bind("unknown", "a", "")]].concat();
    assert_doubted(&unread, "cluster-writes", "clusterrole:unknown");
    let escalates = "escalate rbac.authorization.k8s.io clusterroles";
    let objects = and(&install("", BINDINGS, &roles(&[])), "a", "", escalates);
    assert_doubted(&objects, "cluster-roles", "any rule");

    let objects = install("ops", NAMESPACES, &namespaces());
    for (who, namespace, rule, why) in [
        ("a", "ops", "* - namespaces", "`escalate` or `*`"),
        ("b", "ops", "escalate - namespaces", "`escalate` or `*`"),
        ("b", "", MARK, "marked as guarded"),
        (
            "b",
            "",
            "* - namespaces kube-corral:guarded",
            "marked as guarded",
        ),
        (
            "a",
            "ops",
            "escalate rbac.authorization.k8s.io roles",
            "that it lacks",
        ),
        (
            "a",
            "ops",
            "bind rbac.authorization.k8s.io clusterroles cluster-admin",
            "that it lacks",
        ),
    ] {
        assert_doubted(&and(&objects, who, namespace, rule), "namespaces", why);
    }
    assert!(is_limited(
        &and(&objects, "a", "", MARK),
        Origin::Install,
        "namespaces"
    ));
}

#[test]
fn on_a_cluster_an_admin_voids_a_guard_only_if_its_account_can_become_that_admin() {
    let cluster = || Origin::Cluster {
        namespace: None,
        include_system: false,
    };
    let admin = vec![bind("cluster-admin", "b", "")];
    let apart = [install("ops", NAMESPACES, &namespaces()), admin.clone()].concat();
    assert!(is_limited(&apart, cluster(), "namespaces"));
    let close = [
        install("ops", "create,patch - namespaces,pods", &namespaces()),
        admin,
    ]
    .concat();
    assert!(!is_limited(&close, cluster(), "namespaces"));
}

#[test]
fn a_path_leads_only_to_rights_that_no_guard_limits() {
    let paths = |objects: &[Vec<Value>]| findings(&objects.concat(), Origin::Install, "paths");
    let (spawner, other) = (grant("a", "ops", &[PODS]), grant("b", "", &[WEBHOOKS]));
    let guarded = guard_of("ops", "b", &webhooks());
    assert!(paths(&[spawner.clone(), other.clone(), guarded]).is_empty());
    // The account's own guard does not follow it to another holder of the same right.
    let found = paths(&[spawner, other, install("", WEBHOOKS, &webhooks())]);
    assert_eq!(found[0]["severity"], "critical");
}

#[test]
fn a_guard_that_goes_or_widens_is_a_gain() {
    let verdict = |old: &[Value], new: &[Value]| {
        render::diff_markdown(&Diff::new(&access(old), &access(new)))
    };
    let old = install("", WEBHOOKS, &webhooks());
    let edited = |pointer, part| install("", WEBHOOKS, &with(webhooks(), pointer, part));
    let renamed = old
        .iter()
        .map(|one| one.to_string().replace("webhooks.a", "other"));
    let renamed = Vec::from_iter(renamed.map(|text| serde_json::from_str(&text).unwrap()));
    for (new, heading, line) in [
        (old[2..].to_vec(), "grow", "| critical | `admission` |"),
        (
            edited("/webhooks/creates", json!(true)),
            "grow",
            "is widened",
        ),
        (
            edited("/webhooks/namespaced", json!(["/pods", "/secrets"])),
            "grow",
            "is widened",
        ),
        (
            edited("/webhooks/limits/selectors", json!([])),
            "grow",
            "no longer counts",
        ),
        (
            edited("/webhooks/namespaced", json!([])),
            "shrink",
            "now refuses",
        ),
        (shipped(), "shrink", "- patch"),
        (renamed, "are unchanged", ""),
    ] {
        let report = verdict(&old, &new);
        assert!(
            report.starts_with(&format!("## Rights {heading}")) && report.contains(line),
            "{report}"
        );
    }
    let old = install("ops", NAMESPACES, &namespaces());
    assert!(verdict(&old, &old[2..]).starts_with("## Rights grow"));
}

#[test]
fn a_workload_that_moves_to_an_unguarded_holder_gains() {
    let version = |name: &str, account: &str| {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"serviceAccountName": account, "containers": []}});
        access(
            &[
                install("", WEBHOOKS, &webhooks()),
                grant("b", "", &[WEBHOOKS]),
                vec![pod],
            ]
            .concat(),
        )
    };
    for name in ["web", "renamed"] {
        let report = render::diff_text(&Diff::new(&version("web", "a"), &version(name, "b")));
        assert!(
            report.contains("writes that the guard webhooks.a refused"),
            "{report}"
        );
    }
}
