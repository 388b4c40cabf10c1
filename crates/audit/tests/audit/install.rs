//! Small installs in the namespace `ops`, written as YAML with an object to a line.

use corral_audit::{Audit, Options, render};
use corral_manifest::{Access, Subject, yaml};
use serde_json::{Value, json};

/// A rule from `verbs group resources [names]`, each a list with commas; `-` is the core group.
pub(crate) fn rule(text: &str) -> Value {
    let mut rule = json!({});
    for (key, list) in ["verbs", "apiGroups", "resources", "resourceNames"]
        .into_iter()
        .zip(text.split(' '))
    {
        rule[key] = list.split(',').map(|word| word.trim_matches('-')).collect();
    }
    rule
}

pub(crate) fn role(kind: &str, name: &str, rules: &[&str]) -> Value {
    let rules: Value = rules.iter().map(|text| rule(text)).collect();
    json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "rules": rules})
}

/// Binds a ClusterRole in a namespace, or cluster-wide if that is empty. A bare name is an account of `ops`.
pub(crate) fn bind(role: &str, subject: &str, namespace: &str) -> Value {
    let full: Subject = subject
        .parse()
        .or_else(|_| format!("serviceaccount:ops/{subject}").parse())
        .unwrap();
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": if namespace.is_empty() { "ClusterRoleBinding" } else { "RoleBinding" },
        "metadata": {"name": format!("{role}-{subject}"), "namespace": namespace},
        "roleRef": {"kind": "ClusterRole", "name": role},
        "subjects": [full.to_value()],
    })
}

/// A role of the subject's own, and its binding.
pub(crate) fn grant(subject: &str, namespace: &str, rules: &[&str]) -> Vec<Value> {
    let name = format!("{subject}-{namespace}");
    vec![
        role("ClusterRole", &name, rules),
        bind(&name, subject, namespace),
    ]
}

pub(crate) fn labelled(mut role: Value, label: &str) -> Value {
    role["metadata"]["labels"] = json!({label: "true"});
    role
}

pub(crate) fn aggregating(name: &str, label: &str) -> Value {
    let mut role = role("ClusterRole", name, &[]);
    role["aggregationRule"] = json!({"clusterRoleSelectors": [{"matchLabels": {label: "true"}}]});
    role
}

pub(crate) fn read(text: &str) -> Access {
    Access::read(&yaml::read("in.yaml", text.as_bytes()).unwrap(), "ops").unwrap()
}

pub(crate) fn access(objects: &[Value]) -> Access {
    read(
        &objects
            .iter()
            .map(|object| format!("{object}\n"))
            .collect::<String>(),
    )
}

/// The findings of one family, as the JSON report has them.
pub(crate) fn found(access: &Access, id: &str) -> Vec<Value> {
    let report: Value =
        serde_json::from_str(&render::json(&Audit::new(access, &Options::default()))).unwrap();
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .filter(|found| found["id"] == id)
        .cloned()
        .collect()
}
