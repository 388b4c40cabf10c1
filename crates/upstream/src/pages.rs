//! The pager for our own lists. It returns every item at one resource version, or an error.

use corral_api::{ObjectMeta, PartialObjectMetadata, Query};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{ApiError, Client, METADATA};

const PAGE: usize = 500;
/// The `Accept` for only the metadata of the items of a list.
pub const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Every item of a collection.
#[derive(Debug)]
pub struct Listing<T> {
    /// The items, in the server's order.
    pub items: Vec<T>,
    /// The resource version of the list, from which a watch misses no change.
    pub version: String,
}

#[derive(Deserialize)]
struct Page<T> {
    #[serde(default)]
    metadata: Metadata,
    items: Option<Vec<T>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    resource_version: String,
    r#continue: String,
}

impl Client {
    /// Lists what `query` selects at `path`. `accept` is [`JSON`](crate::JSON) or [`METADATA`].
    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: Query,
        accept: &str,
    ) -> Result<Listing<T>, ApiError> {
        let accept = if accept == METADATA {
            METADATA_LIST
        } else {
            accept
        };
        let (mut items, mut query) = (Vec::new(), query.with("limit", PAGE));
        loop {
            let page: Page<T> = self.get_as(&format!("{path}?{query}"), accept).await?;
            items.extend(page.items.into_iter().flatten());
            if page.metadata.r#continue.is_empty() {
                let version = page.metadata.resource_version;
                return Ok(Listing { items, version });
            }
            query = query.with("continue", page.metadata.r#continue);
        }
    }

    /// Lists only the metadata of what `query` selects at `path`.
    pub async fn list_metadata(
        &self,
        path: &str,
        query: Query,
    ) -> Result<Vec<ObjectMeta>, ApiError> {
        let listing = self
            .list::<PartialObjectMetadata>(path, query, METADATA)
            .await?;
        Ok(listing
            .items
            .into_iter()
            .map(|item| item.metadata)
            .collect())
    }
}
