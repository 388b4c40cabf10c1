//! Reading roles as people write them, and aggregating them.

use corral_rbac::{ClusterRole, PolicyRule, Rights, RuleError, aggregate, builtin};
use serde_json::{Value, json};

use crate::samples::parse;

fn role(
    name: &str,
    labels: Value,
    selector: Option<Value>,
    resource: &str,
) -> Result<ClusterRole, RuleError> {
    ClusterRole::from_object(&json!({
        "metadata": {"name": name, "labels": labels},
        "aggregationRule": selector.map(|selector| json!({"clusterRoleSelectors": [selector]})),
        "rules": [{"apiGroups": [""], "resources": [resource], "verbs": ["get"]}],
    }))
}

#[test]
fn a_null_group_is_the_core_group_and_a_null_rule_grants_nothing() {
    let role = json!({"rules": [null, {"apiGroups": [null], "resources": ["secrets"], "resourceNames": null, "verbs": ["get"]}]});
    assert_eq!(
        Rights::from_rules(&PolicyRule::from_role(&role).unwrap()),
        parse("get secrets")
    );
}

#[test]
fn malformed_and_explosive_rules_are_refused() {
    for rule in [
        json!({"verbs": "get"}),
        json!([["apps"], ["pods"]]),
        json!("get"),
    ] {
        assert!(
            matches!(PolicyRule::from_value(&rule), Err(RuleError::Malformed(_))),
            "{rule}"
        );
    }
    let many: Vec<_> = (0..100).map(|n| n.to_string()).collect();
    let rule = json!({"verbs": many, "apiGroups": many, "resources": many});
    assert!(matches!(
        PolicyRule::from_value(&rule),
        Err(RuleError::TooLarge(1_000_000))
    ));
}

#[test]
fn aggregation_is_transitive_and_replaces_own_rules_except_around_a_cycle() {
    let has = |key| Some(json!({"matchExpressions": [{"key": key, "operator": "Exists"}]}));
    let roles = [
        role("top", json!({"middle": ""}), has("top"), "own").unwrap(),
        role("middle", json!({"top": ""}), has("middle"), "own").unwrap(),
        role("leaf", json!({"middle": ""}), None, "pods").unwrap(),
        role("unselected", Value::Null, None, "secrets").unwrap(),
    ];
    assert_eq!(aggregate(&roles)["top"], parse("get pods; get own"));
    let mut chain = roles;
    chain[0].labels.clear();
    assert_eq!(aggregate(&chain)["top"], parse("get pods"));
}

#[test]
fn what_is_aggregated_to_view_reaches_admin() {
    let mut roles = builtin::cluster_roles();
    let labels = json!({"rbac.authorization.k8s.io/aggregate-to-view": "true"});
    roles.push(role("add-on", labels, None, "widgets").unwrap());
    let gained = aggregate(&roles)["admin"].subtract(&builtin::cluster_role("admin").unwrap());
    assert_eq!(gained, parse("get widgets"));
}

#[test]
fn merged_rules_read_naturally() {
    let rights = parse(
        "watch,get pods; watch,get secrets; get pods one; get deployments.apps/scale one; get /metrics",
    );
    assert_eq!(
        rights.describe(),
        [
            "get, watch on pods, secrets",
            "get on deployments.apps/scale named one",
            "get on /metrics"
        ]
    );
}
