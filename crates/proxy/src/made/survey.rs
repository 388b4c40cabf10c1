//! Reads the cluster's custom resources from discovery and OpenAPI: all of them, or an error.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use bytes::Bytes;
use corral_api::{ApiResourceList, GroupVersion, Status};
use corral_scope::derived::{Definition, Discovery, Document, DocumentIndex};
use corral_upstream::{Client, JSON};
use futures_util::{StreamExt, TryStreamExt, stream};

/// A document can be several megabytes, and each is held whole while it is read.
const IN_FLIGHT: usize = 4;
const ATTEMPTS: u32 = 4;
const PAUSE: Duration = Duration::from_millis(250);

/// The OpenAPI documents read so far, each with the hash that it had.
#[derive(Default)]
pub(super) struct Survey {
    documents: HashMap<GroupVersion, (String, Document)>,
    /// The names found last time.
    names: Option<HashSet<String>>,
}

impl Survey {
    /// A group that goes while it is being read answers 404, and is absent from the next reading.
    /// A 404 is never passed on, as it would say that there are no CRDs.
    pub(super) async fn take(
        &mut self,
        client: &Client,
    ) -> Result<BTreeMap<String, Definition>, Status> {
        let mut attempts = 1;
        loop {
            match self.attempt(client).await {
                Err(failure) if failure.code == 404 && attempts == ATTEMPTS => {
                    return Err(Status::new(503, failure.message));
                }
                Err(failure) if failure.code == 404 => attempts += 1,
                outcome => return outcome,
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn attempt(&mut self, client: &Client) -> Result<BTreeMap<String, Definition>, Status> {
        if self.names.is_none() {
            ready(client).await?;
        }
        let mut definitions = self.definitions(client).await?;
        let mut known = self.names.iter().flatten();
        if known.any(|name| !definitions.contains_key(name)) {
            ready(client).await?;
            definitions = self.definitions(client).await?;
        }
        find_storage(client, &mut definitions).await?;
        self.names = Some(definitions.keys().cloned().collect());
        Ok(definitions)
    }

    async fn definitions(
        &mut self,
        client: &Client,
    ) -> Result<BTreeMap<String, Definition>, Status> {
        let discovery: Discovery = document(client, "/apis", Discovery::ACCEPT, |text| {
            serde_json::from_slice(text)
        })
        .await?;
        let index: DocumentIndex = document(client, "/openapi/v3", JSON, |text| {
            serde_json::from_slice(text)
        })
        .await?;
        let candidates: HashSet<_> = discovery.candidates().collect();
        self.documents.retain(|known, _| candidates.contains(known));
        let outdated = candidates.into_iter().filter_map(|group_version| {
            let hash = index.hash(&group_version)?;
            let known = self.documents.get(&group_version).map(|(hash, _)| hash);
            (known != Some(&hash)).then_some((group_version, hash))
        });
        let mut reads = stream::iter(outdated.collect::<Vec<_>>())
            .map(|(group_version, hash)| async move {
                // Without the hash, the server gives the newest, where a stale hash is redirected.
                let path = format!("/openapi/v3{}", group_version.path());
                let parsed = document(client, &path, JSON, |text| {
                    Document::parse(&group_version, text)
                })
                .await?;
                Ok::<_, Status>((group_version, (hash, parsed)))
            })
            .buffer_unordered(IN_FLIGHT);
        while let Some((group_version, read)) = reads.try_next().await? {
            self.documents.insert(group_version, read);
        }
        Ok(discovery.definitions(|wanted| self.documents.get(wanted).map(|(_, parsed)| parsed)))
    }
}

/// A server that is starting answers discovery before it has loaded every definition.
async fn ready(client: &Client) -> Result<(), Status> {
    fetch(client, "/readyz", "*/*").await.map(drop)
}

/// Only the older form of discovery says which version is stored.
async fn find_storage(
    client: &Client,
    definitions: &mut BTreeMap<String, Definition>,
) -> Result<(), Status> {
    let sources: HashSet<_> = definitions
        .values()
        .filter_map(Definition::storage_source)
        .collect();
    let lists: HashMap<GroupVersion, ApiResourceList> = stream::iter(sources)
        .map(|source| async move {
            let list = document(client, &source.path(), JSON, |text| {
                serde_json::from_slice(text)
            })
            .await?;
            Ok::<_, Status>((source, list))
        })
        .buffer_unordered(IN_FLIGHT)
        .try_collect()
        .await?;
    for definition in definitions.values_mut() {
        if let Some(list) = definition
            .storage_source()
            .and_then(|source| lists.get(&source))
        {
            definition.find_storage(&list.resources);
        }
    }
    Ok(())
}

async fn document<T>(
    client: &Client,
    path: &str,
    accept: &str,
    parse: impl FnOnce(&[u8]) -> serde_json::Result<T>,
) -> Result<T, Status> {
    parse(&fetch(client, path, accept).await?).map_err(|error| {
        Status::new(
            502,
            format!("cannot derive CRDs: the answer to GET {path} is unreadable: {error}"),
        )
    })
}

async fn fetch(client: &Client, path: &str, accept: &str) -> Result<Bytes, Status> {
    let response = client.read(path, accept, true).await?;
    let (code, remedy) = match response.status().as_u16() {
        200 => return Ok(response.into_body()),
        401 => (401, "the credentials were refused"),
        403 => (
            403,
            "the caller needs the ClusterRoles system:discovery and system:public-info-viewer",
        ),
        404 => (404, "try again"),
        _ => (503, "try again"),
    };
    let answer = response.status();
    Err(Status::new(
        code,
        format!("cannot derive CRDs: GET {path} answered {answer}; {remedy}"),
    ))
}
