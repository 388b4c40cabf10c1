//! The ClusterRoles by which OLM opens an operator's APIs to every holder of `admin`, `edit` and
//! `view`. OLM takes the group and the resource from the CSV as they are written.

use corral_rbac::{Catalog, Reach, Right, STANDARD_VERBS};
use serde_json::json;

use crate::{Object, roles::RBAC};

const CRDS: &str = "/spec/customresourcedefinitions/owned";
pub(super) const API_SERVICES: &str = "/spec/apiservicedefinitions/owned";

/// The roles for each CRD and each API service that `csv` owns.
pub(super) fn roles(csv: &Object) -> Vec<Object> {
    let (catalog, mut roles) = (Catalog::builtin(), Vec::new());
    for list in [CRDS, API_SERVICES] {
        let owned = csv.value().pointer(list).and_then(|list| list.as_array());
        for index in 0..owned.map_or(0, Vec::len) {
            let pointer = format!("{list}/{index}");
            let field = |name: &str| csv.text_at(&format!("{pointer}/{name}"));
            let (name, version) = (field("name"), field("version"));
            let (resource, group) = match list {
                CRDS => name.split_once('.').unwrap_or_default(),
                _ => (name, field("group")),
            };
            if resource.is_empty() {
                continue;
            }
            let mut add = |prefix: &str, parent: &str, rule| {
                // OLM leaves an API service's group out of the name. Here two roles of one name
                // would hide each other.
                let name = format!("{resource}.{group}-{version}-{prefix}{parent}");
                let labels = json!({format!("{RBAC}/aggregate-to-{parent}"): "true"});
                let role = json!({
                    "apiVersion": format!("{RBAC}/v1"),
                    "kind": "ClusterRole",
                    "metadata": {"name": name, "labels": labels},
                    "rules": [rule],
                });
                roles.push(csv.part(&pointer, role));
            };
            // OLM gives `admin` the verb `*`. On a custom resource that is the standard verbs, and
            // no wildcard that the CSV's author could remove.
            let every_verb: &[&str] = match catalog.reach(&Right::new("*", group, resource)) {
                Reach::Unknown => &STANDARD_VERBS,
                _ => &["*"],
            };
            for (parent, verbs) in [
                ("admin", every_verb),
                ("edit", &["create", "update", "patch", "delete"]),
                ("view", &["get", "list", "watch"]),
            ] {
                let rule = json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
                add("", parent, rule);
            }
            if list == CRDS {
                let rule = json!({
                    "apiGroups": ["apiextensions.k8s.io"],
                    "resources": ["customresourcedefinitions"],
                    "resourceNames": [name],
                    "verbs": ["get"],
                });
                add("crd", "view", rule);
            }
        }
    }
    roles
}
