//! A list that we make for ourselves, read in pages: all of it at one version, or an error.

use corral_api::{Query, Status};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Client;

const PAGE: usize = 500;

/// Every item of a collection.
#[derive(Debug)]
pub struct Listing<T> {
    /// In the server's order.
    pub items: Vec<T>,
    /// From where to watch them.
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
    /// Lists what `query` selects at `path`. `accept` must ask for JSON.
    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: Query,
        accept: &str,
    ) -> Result<Listing<T>, Status> {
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
}
