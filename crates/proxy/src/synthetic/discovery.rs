//! Reads the cluster's custom resources from discovery and OpenAPI: all of them, or an error.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use bytes::Bytes;
use corral_api::{GroupVersion, Status};
use corral_scope::derived::{Definition, Discovery, Document, DocumentIndex};
use corral_upstream::{ApiError, Client, JSON};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::StatusCode;
use serde::de::DeserializeOwned;

/// A document can be several megabytes, and each is held whole while it is read.
const IN_FLIGHT: usize = 4;
const ATTEMPTS: u32 = 4;
const PAUSE: Duration = Duration::from_millis(250);

/// The OpenAPI documents read so far, each with the hash that it had.
#[derive(Default)]
pub(super) struct DefinitionReader {
    documents: HashMap<GroupVersion, (String, Document)>,
    /// The names found last time.
    names: Option<HashSet<String>>,
}

impl DefinitionReader {
    /// A group that goes while it is being read answers 404, and is absent from the next reading.
    /// A 404 is never passed on, as it would say that there are no CRDs.
    pub(super) async fn take(
        &mut self,
        client: &Client,
    ) -> Result<BTreeMap<String, Definition>, Status> {
        let mut attempts = 1;
        loop {
            match self.attempt(client).await.map_err(ApiError::from) {
                Err(ApiError::NotFound(failure)) if attempts == ATTEMPTS => {
                    return Err(Status::new(503, failure.message));
                }
                Err(ApiError::NotFound(_)) => attempts += 1,
                outcome => return Ok(outcome?),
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
        let discovery: Discovery = json(client, "/apis", Discovery::ACCEPT).await?;
        let index: DocumentIndex = json(client, "/openapi/v3", JSON).await?;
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
                let text = fetch(client, &path, JSON).await?;
                let parsed = Document::parse(&group_version, &text).map_err(unreadable(&path))?;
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
    for (version, list) in client.resource_lists(Vec::from_iter(sources)).await {
        let resources = list.map_err(|error| match error {
            ApiError::Transient(status) => status,
            error => failure(&version.path(), error.status().code),
        })?;
        for definition in definitions.values_mut() {
            if definition.storage_source().as_ref() == Some(&version) {
                definition.find_storage(&resources);
            }
        }
    }
    Ok(())
}

async fn json<T: DeserializeOwned>(client: &Client, path: &str, accept: &str) -> Result<T, Status> {
    serde_json::from_slice(&fetch(client, path, accept).await?).map_err(unreadable(path))
}

fn unreadable(path: &str) -> impl Fn(serde_json::Error) -> Status {
    move |error| {
        let message =
            format!("cannot derive CRDs: the answer to GET {path} is unreadable: {error}");
        Status::new(502, message)
    }
}

async fn fetch(client: &Client, path: &str, accept: &str) -> Result<Bytes, Status> {
    let response = client.read(path, accept, true).await?;
    match response.status() {
        StatusCode::OK => Ok(response.into_body()),
        answer => Err(failure(path, answer.as_u16())),
    }
}

/// The failure that our client gets when the server answers a GET of `path` with the code `answer`.
fn failure(path: &str, answer: u16) -> Status {
    let (code, remedy) = match answer {
        401 => (401, "the credentials were refused"),
        403 => (
            403,
            "the caller needs the ClusterRoles system:discovery and system:public-info-viewer",
        ),
        404 => (404, "try again"),
        _ => (503, "try again"),
    };
    let answer = StatusCode::from_u16(answer).unwrap_or(StatusCode::BAD_GATEWAY);
    Status::new(
        code,
        format!("cannot derive CRDs: GET {path} answered {answer}; {remedy}"),
    )
}
