//! Kinds that stand in for those of other add-ons. Any object of one is valid.

use corral_manifest::Object;
use corral_rbac::Catalog;
use corral_testkit::{Lab, eventually};
use serde_json::{Value, json};

pub(super) const GROUP: &str = "apiextensions.k8s.io";
pub(super) const RESOURCE: &str = "customresourcedefinitions";
pub(super) const PATH: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// Defines each kind that the install uses and expects of another add-on. Returns every resource
/// that the cluster will then have.
pub(super) fn add_prerequisites(lab: &Lab, input: &[Object]) -> Catalog {
    let mut catalog = Catalog::builtin();
    for crd in input
        .iter()
        .filter(|object| object.kind() == "CustomResourceDefinition")
    {
        catalog.add_crd(crd.value());
    }
    for object in input {
        let (kind, api) = (object.kind(), object.text_at("/apiVersion"));
        if catalog.by_kind(object.group(), kind).is_some() {
            continue;
        }
        let plural = format!("{}s", kind.to_lowercase());
        let crd = definition(api, kind, &plural, object.namespace().is_some());
        define(lab, &crd);
        eventually("the kind is served", || {
            let served = lab.admin().get(&format!("/apis/{api}")).text();
            served.contains(&plural).then_some(())
        });
        catalog.add_crd(&crd);
    }
    catalog
}

/// The CRD for `kind` in `api`, which is `GROUP/VERSION`.
pub(super) fn definition(api: &str, kind: &str, plural: &str, is_namespaced: bool) -> Value {
    let (group, version) = api.split_once('/').unwrap_or_default();
    json!({
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": group,
            "names": {"plural": plural, "kind": kind},
            "scope": if is_namespaced { "Namespaced" } else { "Cluster" },
            "versions": [{"name": version, "served": true, "storage": true, "schema": any_object(), "subresources": {"status": {}}}],
        },
    })
}

pub(super) fn define(lab: &Lab, crd: &Value) {
    lab.admin().post(PATH, crd).ok();
}

/// The schema that accepts anything.
pub(super) fn any_object() -> Value {
    json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}})
}
