//! The resources that the server says it serves.

use anyhow::{Context, Result};
use corral_manifest::items;
use corral_rbac::{Right, Rights};
use corral_testkit::Client;
use serde_json::Value;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// One version of a resource, in one namespace or outside all.
#[derive(Clone)]
pub(super) struct Collection {
    pub(super) group: String,
    pub(super) version: String,
    pub(super) resource: String,
    pub(super) kind: String,
    pub(super) is_namespaced: bool,
    pub(super) namespace: Option<String>,
    /// The writes that the server has for it and for its subresources.
    pub(super) writes: Rights,
}

/// Each resource, in its preferred version.
pub(super) struct Discovery(pub(super) Vec<Collection>);

impl Discovery {
    pub(super) fn read(admin: &Client) -> Self {
        let mut all = Self(Vec::new());
        for root in ["/api", "/apis"] {
            let groups = admin.request("GET", root).header("accept", AGGREGATED);
            for group in items(&groups.send().ok()["items"]) {
                for version in items(&group["versions"]) {
                    for resource in items(&version["resources"]) {
                        let one = Collection::read(group, version, resource);
                        if all.find(&one.group, &one.resource).is_err() {
                            all.0.push(one);
                        }
                    }
                }
            }
        }
        all
    }

    pub(super) fn find(&self, group: &str, resource: &str) -> Result<Collection> {
        let found = (self.0.iter()).find(|one| one.group == group && one.resource == resource);
        (found.cloned()).with_context(|| format!("the server has no {resource}.{group}"))
    }
}

impl Collection {
    fn read(api: &Value, version: &Value, described: &Value) -> Self {
        let (group, resource) = (text(&api["metadata"]["name"]), text(&described["resource"]));
        let parts = items(&described["subresources"])
            .map(|part| (format!("{resource}/{}", text(&part["subresource"])), part));
        let mut rights = Rights::default();
        for (name, part) in parts.chain([(resource.into(), described)]) {
            rights.extend(items(&part["verbs"]).map(|verb| Right::new(text(verb), group, &name)));
        }
        Self {
            group: group.into(),
            version: text(&version["version"]).into(),
            resource: resource.into(),
            kind: text(&described["responseKind"]["kind"]).into(),
            is_namespaced: described["scope"] == "Namespaced",
            namespace: None,
            writes: rights.filter(|right| !right.is_read()),
        }
    }

    pub(super) fn within(self, namespace: &str) -> Self {
        let namespace = Some(namespace.into());
        Self { namespace, ..self }
    }

    pub(super) fn has_status(&self) -> bool {
        (self.writes.iter()).any(|right| right.subresource() == Some("status"))
    }

    pub(super) fn path(&self) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let place = (self.namespace.as_ref()).map(|name| format!("/namespaces/{name}"));
        let (api, place) = (self.api_version(), place.unwrap_or_default());
        format!("/{root}/{api}{place}/{}", self.resource)
    }

    pub(super) fn path_of(&self, name: &str) -> String {
        format!("{}/{name}", self.path())
    }

    /// `object` with this collection's kind and version.
    pub(super) fn typed(&self, object: &Value) -> Value {
        let mut object = object.clone();
        object["apiVersion"] = self.api_version().into();
        object["kind"] = self.kind.clone().into();
        object
    }

    fn api_version(&self) -> String {
        let both = format!("{}/{}", self.group, self.version);
        both.trim_start_matches('/').into()
    }
}

/// A string, which is empty if `value` is anything else.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
