//! What the server serves, remembered briefly. A miss is never remembered, so a resource that is
//! installed after we start is found on its first use.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use corral_api::{ApiResource, GroupResource, GroupVersion, Status, Target};
use corral_upstream::Client;
use futures_util::future::join_all;
use parking_lot::Mutex;

const MAX_AGE: Duration = Duration::from_secs(60);
/// Discovery follows a new CRD a moment after the CRD says that it is established.
const PAUSES_ON_A_MISS: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(300)];

type Resources = Arc<[ApiResource]>;

/// Discovery is the same for every caller, so they share it.
#[derive(Default)]
pub(super) struct Catalog {
    known: Mutex<HashMap<GroupVersion, (Instant, Resources)>>,
}

impl Catalog {
    /// The resource that `target` names, if the server has it.
    pub(super) async fn resource(
        &self,
        client: &Client,
        target: &Target,
    ) -> Result<Option<ApiResource>, Status> {
        let (version, name) = (target.group_version(), &target.resource.resource);
        if ![&version.group, &version.version, name]
            .into_iter()
            .all(|text| is_plain(text))
        {
            return Ok(None);
        }
        let mut found = named(&self.resources(client, &version, MAX_AGE).await?, name);
        for pause in PAUSES_ON_A_MISS {
            if found.is_none() {
                tokio::time::sleep(pause).await;
                found = named(
                    &self.resources(client, &version, Duration::ZERO).await?,
                    name,
                );
            }
        }
        Ok(found)
    }

    /// `resource`, in whichever version has it.
    pub(super) async fn find(
        &self,
        client: &Client,
        resource: &GroupResource,
    ) -> Result<Option<ApiResource>, Status> {
        let name = &resource.resource;
        let remembered = self
            .known
            .lock()
            .iter()
            .find_map(|(version, (fetched, resources))| {
                (version.group == resource.group && fetched.elapsed() < MAX_AGE)
                    .then(|| named(resources, name))?
            });
        if remembered.is_some() {
            return Ok(remembered);
        }
        let versions = client.group_versions().await?;
        for version in versions
            .iter()
            .filter(|version| version.group == resource.group)
        {
            if let Some(found) = named(
                &self.resources(client, version, Duration::ZERO).await?,
                name,
            ) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The cluster-scoped resources of every group that answers.
    pub(super) async fn cluster_scoped(
        &self,
        client: &Client,
    ) -> Result<Vec<GroupResource>, Status> {
        let versions = client.group_versions().await?;
        let lists = join_all(
            versions
                .iter()
                .map(|version| self.resources(client, version, MAX_AGE)),
        )
        .await;
        let mut found = Vec::new();
        for (version, list) in versions.iter().zip(lists) {
            let list = list.unwrap_or_default();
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
        let known = self.known.lock().get(version).cloned();
        if let Some((_, resources)) = known.filter(|(fetched, _)| fetched.elapsed() < max_age) {
            return Ok(resources);
        }
        match client.resources(version).await {
            Ok(resources) => {
                let resources = Resources::from(resources);
                self.known
                    .lock()
                    .insert(version.clone(), (Instant::now(), resources.clone()));
                Ok(resources)
            }
            Err(status) if status.code == 404 => {
                self.known.lock().remove(version);
                Ok(Resources::default())
            }
            Err(status) => Err(status),
        }
    }
}

fn named(resources: &[ApiResource], name: &str) -> Option<ApiResource> {
    resources
        .iter()
        .find(|resource| resource.name == name)
        .cloned()
}

/// Whether `text`, which a caller wrote, can go into a path as it is.
fn is_plain(text: &str) -> bool {
    !text.starts_with('.')
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}
