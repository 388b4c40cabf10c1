//! The rights that OLM adds, unasked, to the account of each deployment that serves a webhook or an
//! API: to check who calls it, and to read its certificate. No list of permissions shows them.

use serde_json::{Value, json};

use super::{binding, entries, grant, is_csv, provided::API_SERVICES};
use crate::{Object, Subject, yaml::Error};

/// Where a CSV names the deployments that serve.
const SERVED: [&str; 2] = ["/spec/webhookdefinitions", API_SERVICES];

/// The bindings to built-in roles that OLM makes for the servers of each CSV among `objects`, under
/// its own names.
pub fn server_bindings(objects: &[Object], home: &str) -> Result<Vec<Object>, Error> {
    for_each_server(objects, home, of_server)
}

/// The Roles, with their bindings, by which each server may read its serving certificate.
pub(super) fn certificate_roles(objects: &[Object], home: &str) -> Result<Vec<Object>, Error> {
    for_each_server(objects, home, |deployment, account| {
        let name = format!("{deployment}-service-cert");
        let rule = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": [name], "verbs": ["get"]});
        grant(&name, Some(home), json!([rule]), account)
    })
}

/// What `make` gives for the name and the account of each deployment that serves.
fn for_each_server<T: IntoIterator<Item = Value>>(
    objects: &[Object],
    home: &str,
    make: impl Fn(&str, &Subject) -> T,
) -> Result<Vec<Object>, Error> {
    let mut all = Vec::new();
    for csv in objects.iter().filter(|object| is_csv(object)) {
        for (_, deployment) in entries(csv, "deployments")? {
            let Some(name) = deployment["name"].as_str() else {
                continue;
            };
            let Some(pointer) = definition_served_by(csv, name) else {
                continue;
            };
            let account = deployment["spec"]["template"]["spec"]["serviceAccountName"].as_str();
            let account = account.filter(|name| !name.is_empty()).unwrap_or("default");
            let made = make(name, &Subject::account(home, account));
            all.extend(made.into_iter().map(|value| csv.part(&pointer, value)));
        }
    }
    Ok(all)
}

fn definition_served_by(csv: &Object, deployment: &str) -> Option<String> {
    SERVED.iter().find_map(|list| {
        let mut definitions = csv.value().pointer(list)?.as_array()?.iter();
        let index = definitions.position(|entry| entry["deploymentName"] == deployment)?;
        Some(format!("{list}/{index}"))
    })
}

fn of_server(deployment: &str, account: &Subject) -> [Value; 2] {
    [
        binding(
            "ClusterRole",
            json!({"name": format!("{deployment}-service-system:auth-delegator")}),
            "system:auth-delegator",
            account,
        ),
        binding(
            "Role",
            json!({"name": format!("{deployment}-service-auth-reader"), "namespace": "kube-system"}),
            "extension-apiserver-authentication-reader",
            account,
        ),
    ]
}
