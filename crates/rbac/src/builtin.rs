//! The roles that every cluster starts with, for callers who may not read them.
//!
//! They are those of a fresh Kubernetes 1.34. A real cluster's `admin`, `edit` and `view` also hold
//! whatever its add-ons aggregate into them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::{ClusterRole, PolicyRule, Rights, aggregate};

/// Every role of the table. A namespaced one is named `namespace/name`.
static ROLES: LazyLock<Vec<ClusterRole>> =
    LazyLock::new(|| parse(include_str!("../tables/roles.txt")));
static RIGHTS: LazyLock<BTreeMap<String, Rights>> = LazyLock::new(|| aggregate(&ROLES));

/// What a built-in ClusterRole grants, with aggregation resolved.
pub fn cluster_role(name: &str) -> Option<Rights> {
    RIGHTS.get(name).filter(|_| !name.contains('/')).cloned()
}

/// What a built-in Role grants.
pub fn role(namespace: &str, name: &str) -> Option<Rights> {
    RIGHTS.get(&format!("{namespace}/{name}")).cloned()
}

/// What every authenticated caller holds cluster-wide.
pub fn everyone() -> Rights {
    let roles = [
        "system:basic-user",
        "system:discovery",
        "system:public-info-viewer",
    ];
    roles
        .into_iter()
        .filter_map(cluster_role)
        .flatten()
        .collect()
}

/// The built-in ClusterRoles before aggregation, to [`aggregate`] along with others.
pub fn cluster_roles() -> Vec<ClusterRole> {
    ROLES
        .iter()
        .filter(|role| !role.name.contains('/'))
        .cloned()
        .collect()
}

fn parse(table: &str) -> Vec<ClusterRole> {
    let list = |field: &str| {
        field
            .split(',')
            .map(|item| if item == "-" { "" } else { item }.to_owned())
            .collect()
    };
    let mut roles: Vec<ClusterRole> = Vec::new();
    for line in table.lines().filter(|line| !line.starts_with('#')) {
        match (
            &line.split_whitespace().collect::<Vec<_>>()[..],
            roles.last_mut(),
        ) {
            (["label", key], Some(role)) => role.labels.extend([((*key).into(), "true".into())]),
            (["selects", key], Some(role)) => role.selectors.extend(format!("{key}=true").parse()),
            (["url", verbs, urls], Some(role)) => {
                role.rules.push(PolicyRule {
                    verbs: list(verbs),
                    non_resource_urls: list(urls),
                    ..PolicyRule::default()
                });
            }
            (["rule", verbs, groups, resources, names @ ..], Some(role)) => {
                role.rules.push(PolicyRule {
                    verbs: list(verbs),
                    api_groups: list(groups),
                    resources: list(resources),
                    resource_names: names.first().map(|names| list(names)).unwrap_or_default(),
                    ..PolicyRule::default()
                })
            }
            _ => roles.push(ClusterRole {
                name: line.into(),
                ..ClusterRole::default()
            }),
        }
    }
    roles
}
