//! What a cluster serves. A group that does not answer is noted, and leaves the others usable.

use std::collections::HashMap;

use corral_api::{ApiResource, GroupResource, GroupVersion};
use corral_rbac::Catalog;
use corral_upstream::{ApiError, Client};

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
    pub(crate) async fn discover(client: &Client) -> Result<Self, ApiError> {
        let mut served = Self::default();
        for (version, list) in client.discover(|_| true).await? {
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
pub(crate) async fn catalog(client: &Client) -> Result<Catalog, ApiError> {
    let mut catalog = Catalog::builtin();
    for (version, list) in client.discover(|_| true).await? {
        match list {
            Ok(list) => catalog.add_discovery(&version.group, &list),
            // An extension server that is down is common, and leaves only its own resources unknown.
            Err(error) => tracing::warn!("cannot discover {version}: {error}"),
        }
    }
    Ok(catalog)
}
