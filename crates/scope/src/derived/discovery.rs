//! Aggregated discovery: every served resource, in one answer from one moment.

use std::collections::BTreeMap;

use corral_api::{CUSTOM_VERBS, GroupVersion};
use serde::Deserialize;

use super::definition::{Definition, Version};
use super::openapi::Document;

/// The aggregated form of `/apis`.
#[derive(Debug, Deserialize)]
pub struct Discovery {
    // Required, so that the plain form of `/apis` is never read as a cluster with no groups.
    items: Vec<Group>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: Named,
    versions: Vec<Served>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Served {
    version: String,
    freshness: String,
    resources: Vec<Resource>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    resource: String,
    singular_resource: String,
    response_kind: Option<Kind>,
    scope: String,
    verbs: Option<Vec<String>>,
    short_names: Vec<String>,
    categories: Vec<String>,
    subresources: Vec<Subresource>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Kind {
    kind: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Subresource {
    subresource: String,
}

impl Discovery {
    /// The `Accept` header that asks for it.
    pub const ACCEPT: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
        application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

    /// The group versions that may hold custom resources.
    pub fn candidates(&self) -> impl Iterator<Item = GroupVersion> {
        self.served().map(|(group_version, _)| group_version)
    }

    /// A custom group has a dot in its name, and only an extension server is ever stale.
    fn served(&self) -> impl Iterator<Item = (GroupVersion, &Served)> {
        let dotted = |group: &&Group| group.metadata.name.contains('.');
        self.items.iter().filter(dotted).flat_map(|group| {
            let name = &group.metadata.name;
            let current = group.versions.iter().filter(|v| v.freshness != "Stale");
            current.map(move |served| (GroupVersion::new(name, &served.version), served))
        })
    }

    /// Every custom resource, by name. One that `document` lacks as yet has no schema.
    pub fn definitions<'a>(
        &self,
        document: impl Fn(&GroupVersion) -> Option<&'a Document>,
    ) -> BTreeMap<String, Definition> {
        let mut definitions = BTreeMap::new();
        for (group_version, served) in self.served() {
            let document = document(&group_version);
            let is_custom = |resource: &&Resource| match document {
                Some(document) => document.is_custom(),
                None => resource.verbs.iter().flatten().eq(CUSTOM_VERBS),
            };
            for resource in served.resources.iter().filter(is_custom) {
                let definition = definitions
                    .entry(format!("{}.{}", resource.resource, group_version.group))
                    .or_insert_with(|| resource.definition(&group_version.group));
                let published = document.and_then(|document| document.kind(&definition.kind));
                if let Some(list_kind) = published.and_then(|kind| kind.list_kind.as_ref()) {
                    definition.list_kind.clone_from(list_kind);
                }
                definition.versions.push(Version {
                    name: served.version.clone(),
                    has_status: resource.has("status"),
                    has_scale: resource.has("scale"),
                    published: published.cloned(),
                });
            }
        }
        definitions
    }
}

impl Resource {
    fn has(&self, name: &str) -> bool {
        self.subresources.iter().any(|sub| sub.subresource == name)
    }

    fn definition(&self, group: &str) -> Definition {
        let kind = self.response_kind.as_ref().map_or("", |gvk| &gvk.kind);
        Definition {
            group: group.to_owned(),
            plural: self.resource.clone(),
            singular: self.singular_resource.clone(),
            kind: kind.to_owned(),
            list_kind: format!("{kind}List"),
            short_names: self.short_names.clone(),
            categories: self.categories.clone(),
            scope: self.scope.clone(),
            versions: Vec::new(),
            storage: 0,
        }
    }
}
