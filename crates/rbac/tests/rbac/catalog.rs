//! What the catalog says of resources it was told about, and of those it wasn't.

use corral_rbac::{Catalog, Reach};
use serde_json::{Value, json};

use crate::samples::parse;

fn reach(catalog: &Catalog, right: &str) -> Vec<Reach> {
    parse(right)
        .iter()
        .map(|right| catalog.reach(right))
        .collect()
}

fn crd(group: &str, plural: &str, scope: &str) -> Value {
    json!({"spec": {"group": group, "scope": scope, "names": {"plural": plural, "kind": "Widget"},
        "versions": [{"subresources": {"status": {}}}]}})
}

#[test]
fn only_a_built_in_group_can_be_known_to_lack_a_resource() {
    let mut catalog = Catalog::builtin();
    catalog.add_crd(&crd("example.com", "widgets", "Cluster"));
    for (right, expected) in [
        ("update pods/finalizers", Reach::Namespaced),
        ("get widgets.example.com/status", Reach::Cluster),
        ("impersonate users", Reach::Cluster),
        (
            "impersonate:user-info users.authentication.k8s.io",
            Reach::Cluster,
        ),
        (
            "impersonate:serviceaccount serviceaccounts.authentication.k8s.io",
            Reach::Namespaced,
        ),
        ("get pods.authentication.k8s.io", Reach::Nonexistent),
        ("get gadgets.example.com", Reach::Unknown),
        ("get secrets.apps", Reach::Nonexistent),
        ("get ingresses.extensions", Reach::Nonexistent),
        ("get pods.*", Reach::Wildcard),
        ("get /healthz", Reach::Url),
    ] {
        assert_eq!(reach(&catalog, right), [expected], "{right}");
    }
    assert_eq!(
        catalog
            .by_kind("example.com", "Widget")
            .unwrap()
            .subresources,
        ["status"]
    );
}

#[test]
fn a_new_name_in_a_built_in_group_is_unknown_and_only_a_plain_mistake_is_absent() {
    let mut catalog = Catalog::builtin();
    catalog.add_crd(&crd("example.com", "novelties", "Namespaced"));
    for (right, expected) in [
        ("create novelties.scheduling.k8s.io", Reach::Unknown),
        ("create novelties.authentication.k8s.io", Reach::Unknown),
        ("update novelties.apps/status", Reach::Unknown),
        ("list novelties", Reach::Unknown),
        ("list novelties.extensions", Reach::Nonexistent),
        ("use podsecuritypolicies.policy", Reach::Nonexistent),
        ("list configmap", Reach::Nonexistent),
        ("list ConfigMaps", Reach::Nonexistent),
    ] {
        assert_eq!(reach(&catalog, right), [expected], "{right}");
    }
}

#[test]
fn a_crd_cannot_change_the_scope_of_a_built_in_resource() {
    let mut catalog = Catalog::builtin();
    catalog.add_crd(&crd(
        "rbac.authorization.k8s.io",
        "clusterroles",
        "Namespaced",
    ));
    assert_eq!(
        reach(&catalog, "get clusterroles.rbac.authorization.k8s.io"),
        [Reach::Cluster]
    );
}
