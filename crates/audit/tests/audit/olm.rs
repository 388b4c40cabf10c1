//! The rights that OLM adds for what a ClusterServiceVersion serves.

use corral_manifest::{Access, RoleRef};
use corral_rbac::Right;
use serde_json::{Value, json};

use crate::install::{access, found};

/// An operator with no permissions, that owns one API of `list`.
fn owning(list: &str, api: Value) -> Access {
    let pod = json!({"spec": {"serviceAccountName": "app"}});
    let deployments = json!([{"name": "server", "spec": {"template": pod}}]);
    access(&[json!({
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "ClusterServiceVersion",
        "metadata": {"name": "app.v1"},
        "spec": {"install": {"spec": {"deployments": deployments}}, list: {"owned": [api]}},
    })])
}

fn serving(group: &str, name: &str) -> Access {
    let api = json!({"group": group, "name": name, "version": "v9", "deploymentName": "server"});
    owning("apiservicedefinitions", api)
}

#[test]
fn the_built_in_roles_gain_each_api_that_a_csv_owns() {
    let crd = json!({"name": "widgets.example.com", "version": "v1"});
    for access in [
        serving("example.com", "widgets"),
        owning("customresourcedefinitions", crd),
    ] {
        let holders = |verb| {
            let right = Right::new(verb, "example.com", "widgets");
            let rights = |role| access.roles.rights(&RoleRef::cluster(role)).unwrap();
            ["view", "edit", "admin"].map(|role| rights(role).allows(&right))
        };
        assert_eq!(holders("list"), [true, true, true]);
        assert_eq!(holders("patch"), [false, true, true]);
        assert_eq!(holders("deletecollection"), [false, false, true]);
        assert_eq!(found(&access, "wildcards"), [Value::Null; 0]);
    }
}

#[test]
fn an_api_service_that_names_a_built_in_resource_is_found_at_its_definition() {
    let found = found(&serving("rbac.authorization.k8s.io", "roles"), "escalation");
    assert_eq!(found[0]["subject"], "clusterrole:admin");
    assert_eq!(
        found[0]["sources"][0]["object"],
        "ClusterServiceVersion app.v1, owned[0]"
    );
}

#[test]
fn the_account_of_an_api_service_may_read_its_certificate() {
    let app = "serviceaccount:ops/app".parse().unwrap();
    assert_eq!(
        serving("example.com", "widgets").of(&app).namespaces["ops"].describe(),
        ["get on secrets named server-service-cert"]
    );
}
