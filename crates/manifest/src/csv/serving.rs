//! The rights that OLM adds, unasked, to the account of each deployment that serves a webhook or an
//! API: those with which a server checks who calls it. No list of permissions shows them.

use serde_json::{Value, json};

use super::{entries, is_csv};
use crate::{Object, Subject, roles::RBAC, yaml::Error};

/// Where a CSV names the deployments that serve.
const SERVED: [&str; 2] = [
    "/spec/webhookdefinitions",
    "/spec/apiservicedefinitions/owned",
];

/// The bindings that OLM makes for the servers of each CSV among `objects`, under its own names.
pub fn server_bindings(objects: &[Object], home: &str) -> Result<Vec<Object>, Error> {
    let mut all = Vec::new();
    for csv in objects.iter().filter(|object| is_csv(object)) {
        all.extend(of_csv(csv, home)?);
    }
    Ok(all)
}

fn of_csv(csv: &Object, home: &str) -> Result<Vec<Object>, Error> {
    let mut bindings = Vec::new();
    for (_, deployment) in entries(csv, "deployments")? {
        let Some(name) = deployment["name"].as_str() else {
            continue;
        };
        let Some(pointer) = definition_served_by(csv, name) else {
            continue;
        };
        let account = deployment["spec"]["template"]["spec"]["serviceAccountName"].as_str();
        let account = account.filter(|name| !name.is_empty()).unwrap_or("default");
        let made = of_server(name, &Subject::account(home, account));
        bindings.extend(made.map(|value| csv.part(&pointer, value)));
    }
    Ok(bindings)
}

fn definition_served_by(csv: &Object, deployment: &str) -> Option<String> {
    SERVED.iter().find_map(|list| {
        let mut definitions = csv.value().pointer(list)?.as_array()?.iter();
        let index = definitions.position(|entry| entry["deploymentName"] == deployment)?;
        Some(format!("{list}/{index}"))
    })
}

fn of_server(deployment: &str, account: &Subject) -> [Value; 2] {
    let binding = |kind: &str, metadata: Value, role: &str| {
        json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": role},
            "subjects": [account.to_value()],
        })
    };
    [
        binding(
            "ClusterRole",
            json!({"name": format!("{deployment}-service-system:auth-delegator")}),
            "system:auth-delegator",
        ),
        binding(
            "Role",
            json!({"name": format!("{deployment}-service-auth-reader"), "namespace": "kube-system"}),
            "extension-apiserver-authentication-reader",
        ),
    ]
}
