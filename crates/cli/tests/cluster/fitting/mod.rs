//! `--install` and the flags that need it fit an unmodified program's requests to the install's guards.

mod own;
mod writes;

use corral_testkit::{Client, Proxy, Reply};
use serde_json::json;

use crate::tenant::Tenant;

const LABEL: &str = "kube-corral/install";

/// A proxy for the install in the tenant's first namespace.
#[track_caller]
fn sidecar(tenant: &Tenant, args: &[&str]) -> Proxy {
    tenant.proxy(&[&["--install", &tenant.namespaces[0]], args].concat())
}

fn grant_all(tenant: &Tenant, group: &str, resources: &[&str]) {
    let rules = json!([{"apiGroups": [group], "resources": resources, "verbs": ["*"]}]);
    (tenant.lab).grant_cluster(&tenant.user, &tenant.lab.role(rules));
}

#[track_caller]
fn apply(client: &Client, path: &str, body: String) -> Reply {
    let request = client.request("PATCH", &format!("{path}?fieldManager=test"));
    request.body("application/apply-patch+yaml", body).send()
}
