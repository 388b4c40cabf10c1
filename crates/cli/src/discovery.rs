//! What a cluster serves. A group that does not answer is noted, and leaves the others usable.

use std::collections::HashMap;

use anyhow::Result;
use corral_api::{ApiResource, GroupResource, GroupVersion, Status};
use corral_rbac::Catalog;
use corral_upstream::Client;
use futures_util::{StreamExt, stream};
use serde_json::Value;

const IN_FLIGHT: usize = 16;

/// What discovery lists.
#[derive(Debug, Default)]
pub(crate) struct Served {
    /// Each resource once, in its preferred version, without subresources.
    pub(crate) resources: Vec<(GroupResource, ApiResource)>,
    /// That version of each.
    pub(crate) versions: HashMap<GroupResource, GroupVersion>,
    /// Group versions that did not answer, as an aggregated API that is down.
    pub(crate) unanswered: Vec<String>,
}

impl Served {
    pub(crate) async fn discover(client: &Client) -> Result<Self, Status> {
        let versions = client.group_versions().await?;
        let lists = stream::iter(&versions).map(|version| client.resources(version));
        let lists: Vec<_> = lists.buffered(IN_FLIGHT).collect().await;
        let mut served = Self::default();
        for (version, list) in versions.iter().zip(lists) {
            let Ok(list) = list else {
                served.unanswered.push(version.to_string());
                continue;
            };
            let resources = list.into_iter().filter(|api| !api.name.contains('/'));
            let named = resources.map(|api| (GroupResource::new(&version.group, &api.name), api));
            for (name, api) in named {
                (served.versions.entry(name.clone())).or_insert_with(|| version.clone());
                served.resources.push((name, api));
            }
        }
        // The sort is stable, so the preferred version is the one that stays.
        served.resources.sort_by(|a, b| a.0.cmp(&b.0));
        served.resources.dedup_by(|a, b| a.0 == b.0);
        Ok(served)
    }
}

/// The built-in resources, and those that the cluster serves.
pub(crate) async fn catalog(client: &Client) -> Result<Catalog> {
    let mut catalog = Catalog::builtin();
    let lists = stream::iter(client.group_versions().await?)
        .map(async |version| (client.get_json::<Value>(&version.path()).await, version));
    let mut lists = lists.buffered(IN_FLIGHT);
    while let Some((list, version)) = lists.next().await {
        match list {
            Ok(list) => catalog.add_discovery(&list),
            // An extension server that is down is common, and leaves only its own resources unknown.
            Err(status) => tracing::warn!("cannot discover {version}: {status}"),
        }
    }
    Ok(catalog)
}
