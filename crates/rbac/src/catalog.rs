//! Which resources exist, and their scope: from a built-in table, discovery and CRDs. The catalog
//! knows only what it was told, and never guesses a scope.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::STANDARD_VERBS;

const TABLES: [&str; 2] = [
    include_str!("../tables/resources.txt"),
    include_str!("../tables/unlisted.txt"),
];

/// One resource, over all its versions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resource {
    /// The API group; empty for the core group.
    pub group: String,
    /// The plural name, as in a rule.
    pub name: String,
    /// The kind of its objects; empty if the name exists only in authorization checks.
    pub kind: String,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
    /// The verbs that it supports.
    pub verbs: Vec<String>,
    /// The names of its subresources.
    pub subresources: Vec<String>,
}

/// The known resources.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    resources: BTreeMap<String, BTreeMap<String, Resource>>,
    /// The name of the resource for each group and kind.
    kinds: BTreeMap<(String, String), String>,
    /// Groups that Kubernetes itself serves. Any other may gain a CRD tomorrow.
    closed_groups: BTreeSet<String>,
}

impl Catalog {
    /// The resources of Kubernetes itself.
    pub fn builtin() -> Self {
        let mut catalog = Self::default();
        for resource in TABLES
            .iter()
            .flat_map(|table| table.lines())
            .filter_map(table_row)
        {
            catalog.add(resource);
        }
        // `extensions` has served nothing since 1.22, but charts still name it.
        catalog.closed_groups = catalog
            .resources
            .keys()
            .cloned()
            .chain(["extensions".into()])
            .collect();
        catalog
    }

    /// Adds a resource, replacing any of the same group and name.
    pub fn add(&mut self, resource: Resource) {
        if !resource.kind.is_empty() {
            self.kinds.insert(
                (resource.group.clone(), resource.kind.clone()),
                resource.name.clone(),
            );
        }
        self.resources
            .entry(resource.group.clone())
            .or_default()
            .insert(resource.name.clone(), resource);
    }

    /// Adds what a CustomResourceDefinition defines. One that the server would refuse, for want of
    /// a name or a scope or for claiming a built-in resource, adds nothing.
    pub fn add_crd(&mut self, crd: &Value) {
        let spec = &crd["spec"];
        let (Some(group), Some(name), Some(kind), Some(scope @ ("Namespaced" | "Cluster"))) = (
            spec["group"].as_str(),
            spec["names"]["plural"].as_str(),
            spec["names"]["kind"].as_str(),
            spec["scope"].as_str(),
        ) else {
            return;
        };
        if self.is_closed(group) && self.get(group, name).is_some() {
            return;
        }
        let versions =
            items(&spec["versions"]).filter_map(|version| version["subresources"].as_object());
        let subresources: BTreeSet<_> = versions.flat_map(|found| found.keys().cloned()).collect();
        self.add(Resource {
            group: group.into(),
            name: name.into(),
            kind: kind.into(),
            namespaced: scope == "Namespaced",
            verbs: standard_verbs(),
            subresources: subresources.into_iter().collect(),
        });
    }

    /// Adds one `APIResourceList`. What other versions of the group serve is kept.
    pub fn add_discovery(&mut self, list: &Value) {
        let version = list["groupVersion"].as_str().unwrap_or_default();
        let group = version.split_once('/').map_or("", |(group, _)| group);
        for entry in items(&list["resources"]) {
            let (Some(path), Some(namespaced)) =
                (entry["name"].as_str(), entry["namespaced"].as_bool())
            else {
                continue;
            };
            let (name, subresource) = path
                .split_once('/')
                .map_or((path, None), |(name, sub)| (name, Some(sub)));
            let known = self.get(group, name).cloned().unwrap_or_default();
            let mut resource = Resource {
                group: group.into(),
                name: name.into(),
                namespaced,
                ..known
            };
            if subresource.is_none() {
                resource.kind = entry["kind"].as_str().unwrap_or_default().into();
                include(
                    &mut resource.verbs,
                    items(&entry["verbs"]).filter_map(Value::as_str),
                );
            }
            include(&mut resource.subresources, subresource);
            self.add(resource);
        }
    }

    /// A resource by its plural name, without a subresource.
    pub fn get(&self, group: &str, resource: &str) -> Option<&Resource> {
        self.resources.get(group)?.get(resource)
    }

    /// The resource that holds objects of a kind.
    pub fn by_kind(&self, group: &str, kind: &str) -> Option<&Resource> {
        self.get(group, self.kinds.get(&(group.into(), kind.into()))?)
    }

    /// Every resource, in order of group and name.
    pub fn iter(&self) -> impl Iterator<Item = &Resource> {
        self.resources.values().flat_map(BTreeMap::values)
    }

    pub(crate) fn is_closed(&self, group: &str) -> bool {
        self.closed_groups.contains(group)
    }
}

/// What a table's `all` stands for, in the order in which discovery lists verbs.
fn standard_verbs() -> Vec<String> {
    let mut verbs = Vec::new();
    include(&mut verbs, STANDARD_VERBS);
    verbs
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn include<'a>(list: &mut Vec<String>, more: impl IntoIterator<Item = &'a str>) {
    list.extend(more.into_iter().map(String::from));
    list.sort();
    list.dedup();
}

fn table_row(line: &str) -> Option<Resource> {
    let fields: Vec<_> = line
        .split(' ')
        .map(|field| if field == "-" { "" } else { field })
        .collect();
    let [
        group,
        name,
        kind,
        scope @ ("namespaced" | "cluster"),
        verbs,
        subresources,
    ] = fields[..]
    else {
        return None;
    };
    let list = |field: &str| field.split_terminator(',').map(String::from).collect();
    Some(Resource {
        group: group.into(),
        name: name.into(),
        kind: kind.into(),
        namespaced: scope == "namespaced",
        verbs: if verbs == "all" {
            standard_verbs()
        } else {
            list(verbs)
        },
        subresources: list(subresources),
    })
}
