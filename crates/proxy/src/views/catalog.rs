//! What the server serves, remembered briefly. A miss is never remembered, so a resource that is
//! installed after we start is found on its first use. Nor does a read rely on what is remembered
//! of a custom resource.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use corral_api::{ApiResource, GroupResource, GroupVersion, Status, Target};
use corral_upstream::{ApiError, Client};
use parking_lot::Mutex;

const MAX_AGE: Duration = Duration::from_secs(60);
/// Discovery follows a new CRD a moment after the CRD says that it is established.
const PAUSES_ON_A_MISS: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(300)];

type Resources = Arc<[ApiResource]>;

/// Discovery is the same for every caller, so they share it.
#[derive(Default)]
pub(crate) struct Catalog {
    known: Mutex<HashMap<GroupVersion, (Instant, Resources)>>,
}

impl Catalog {
    /// The resource that `target` names, if the server has it.
    pub(crate) async fn resource(
        &self,
        client: &Client,
        target: &Target,
    ) -> Result<Option<ApiResource>, Status> {
        let (version, name) = (target.group_version(), &target.resource.resource);
        if !is_plain(target) {
            return Ok(None);
        }
        let mut resources = self
            .resources(client, &version, max_age(&version.group))
            .await?;
        for pause in PAUSES_ON_A_MISS {
            if let Some(found) = named(&resources, name) {
                return Ok(Some(found));
            }
            tokio::time::sleep(pause).await;
            resources = self.resources(client, &version, Duration::ZERO).await?;
        }
        Ok(named(&resources, name))
    }

    /// `resource`, and a version that has it.
    pub(crate) async fn find(
        &self,
        client: &Client,
        resource: &GroupResource,
    ) -> Result<Option<(GroupVersion, ApiResource)>, Status> {
        let name = &resource.resource;
        let remembered = self
            .known
            .lock()
            .iter()
            .find_map(|(version, (fetched, resources))| {
                (version.group == resource.group && fetched.elapsed() < max_age(&version.group))
                    .then(|| Some((version.clone(), named(resources, name)?)))?
            });
        if remembered.is_some() {
            return Ok(remembered);
        }
        for (version, list) in client
            .discover(|version| version.group == resource.group)
            .await?
        {
            if let Some(found) = named(&self.remember(&version, list)?, name) {
                return Ok(Some((version, found)));
            }
        }
        Ok(None)
    }

    /// The cluster-scoped resources of every group that answers.
    pub(crate) async fn cluster_scoped(
        &self,
        client: &Client,
    ) -> Result<Vec<GroupResource>, Status> {
        let mut lists = Vec::new();
        let uncached = client.discover(|version| {
            let cached = self.cached(version, MAX_AGE);
            cached
                .map(|list| lists.push((version.clone(), list)))
                .is_none()
        });
        for (version, list) in uncached.await? {
            let list = self.remember(&version, list).unwrap_or_default();
            lists.push((version, list));
        }
        let mut found = Vec::new();
        for (version, list) in lists {
            let listable = list
                .iter()
                .filter(|resource| !resource.namespaced && resource.supports("list"));
            found.extend(
                listable.map(|resource| GroupResource::new(&version.group, &resource.name)),
            );
        }
        found.sort();
        found.dedup();
        Ok(found)
    }

    async fn resources(
        &self,
        client: &Client,
        version: &GroupVersion,
        max_age: Duration,
    ) -> Result<Resources, Status> {
        match self.cached(version, max_age) {
            Some(resources) => Ok(resources),
            None => self.remember(version, client.resources(version).await),
        }
    }

    fn cached(&self, version: &GroupVersion, max_age: Duration) -> Option<Resources> {
        let (fetched, resources) = self.known.lock().get(version)?.clone();
        (fetched.elapsed() < max_age).then_some(resources)
    }

    /// Caches what the server answered for `version`. A version that it does not serve has no resources.
    fn remember(
        &self,
        version: &GroupVersion,
        list: Result<Vec<ApiResource>, ApiError>,
    ) -> Result<Resources, Status> {
        match list {
            Ok(resources) => {
                let resources = Resources::from(resources);
                self.known
                    .lock()
                    .insert(version.clone(), (Instant::now(), resources.clone()));
                Ok(resources)
            }
            Err(ApiError::NotFound(_)) => {
                self.known.lock().remove(version);
                Ok(Resources::default())
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// A CRD can be deleted and made again with another scope or kind. Its group always has a dot.
fn max_age(group: &str) -> Duration {
    if group.contains('.') {
        Duration::ZERO
    } else {
        MAX_AGE
    }
}

fn named(resources: &[ApiResource], name: &str) -> Option<ApiResource> {
    resources
        .iter()
        .find(|resource| resource.name == name)
        .cloned()
}

/// Whether the names in `target`, which a caller wrote, can go into a path as they are.
pub(crate) fn is_plain(target: &Target) -> bool {
    let GroupVersion { group, version } = target.group_version();
    [&group, &version, &target.resource.resource]
        .iter()
        .all(|text| {
            !text.starts_with('.')
                && (text.chars()).all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        })
}
