//! Aggregation, resolved by us and by the controller manager.

use corral_rbac::{ClusterRole, PolicyRule, Rights, aggregate};
use corral_testkit::{Lab, eventually_eq, unique};
use serde_json::{Value, json};

use super::RBAC;

#[test]
fn an_aggregated_role_with_no_parts_keeps_the_rules_that_it_states() {
    let (admin, label) = (Lab::shared().admin(), unique("part"));
    let role = |name: &str, labels: Value, selects: &str, resource: &str| {
        json!({
            "metadata": {"name": unique(name), "labels": labels},
            "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {&label: selects}}]},
            "rules": [{"apiGroups": [""], "resources": [resource], "verbs": ["get"]}],
        })
    };
    let roles = [
        role("lonely", json!({&label: "top"}), "nothing", "secrets"),
        role("top", json!({}), "top", "pods"),
    ];
    let read = |role: &Value| ClusterRole::from_object(role).unwrap();
    let ours = aggregate(&roles.each_ref().map(read));
    for role in &roles {
        admin.post(&format!("{RBAC}/clusterroles"), role).ok();
    }
    // Once `top` has changed, the controller has seen both.
    for name in roles.iter().rev().map(|role| read(role).name) {
        assert_eq!(ours[&name].describe(), ["get on secrets"]);
        let stored = || {
            let role = admin.get(&format!("{RBAC}/clusterroles/{name}")).ok();
            Rights::from_rules(&PolicyRule::from_role(&role).unwrap())
        };
        eventually_eq("the role's rules", stored, ours[&name].clone());
    }
}
