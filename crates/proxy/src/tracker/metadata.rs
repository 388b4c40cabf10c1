//! Namespaces and projects as the server sends them, asked for as metadata only.

use std::collections::BTreeMap;

use corral_api::Status;
use corral_upstream::{Client, METADATA, METADATA_LIST};
use serde::Deserialize;

use crate::{Changes, Seen};

/// What we keep of one namespace.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub(super) name: String,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) deletion_timestamp: Option<String>,
    pub(super) resource_version: String,
}

#[derive(Deserialize)]
struct Object {
    #[serde(default)]
    metadata: Metadata,
    items: Option<Vec<Object>>,
}

/// What became of a namespace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Change {
    Exists(Metadata),
    Deleted(String),
}

/// One namespace.
pub(super) async fn get(client: &Client, path: &str) -> Result<Metadata, Status> {
    Ok(client.get_as::<Object>(path, METADATA).await?.metadata)
}

/// Every item of a list, and its resource version.
pub(super) async fn list(client: &Client, path: &str) -> Result<(Vec<Metadata>, String), Status> {
    let list: Object = client.get_as(path, METADATA_LIST).await?;
    let items = list.items.into_iter().flatten().map(|item| item.metadata);
    Ok((items.collect(), list.metadata.resource_version))
}

/// Watches `path` after `resource_version`, or from its present state if that is empty.
pub(super) async fn watch(
    client: &Client,
    path: &str,
    resource_version: String,
) -> Result<Changes, Status> {
    Changes::open(client, path, METADATA, resource_version).await
}

/// The next change, or `None` once the server has ended the watch.
pub(super) async fn next(changes: &mut Changes) -> Result<Option<Change>, Status> {
    Ok(changes.next::<Object>().await?.map(|seen| match seen {
        Seen::Exists(object) => Change::Exists(object.metadata),
        Seen::Deleted(object) => Change::Deleted(object.metadata.name),
    }))
}
