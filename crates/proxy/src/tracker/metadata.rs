//! Namespaces and projects as the server sends them, asked for as metadata only.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use corral_api::{Encoding, Status};
use corral_upstream::{Body, Client, Lane, full, status_of};
use corral_wire::Framer;
use http::header::ACCEPT;
use http_body_util::BodyExt;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::{Instant, timeout_at};

const ONE: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const MANY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
/// How long past its own timeout a watch may stay open before we take it for dead.
const GRACE: Duration = Duration::from_secs(30);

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

#[derive(Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
enum Frame {
    Added(Object),
    Modified(Object),
    Deleted(Object),
    Bookmark(Object),
    Error(Status),
}

/// What became of a namespace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Change {
    Exists(Metadata),
    Deleted(String),
}

/// One namespace.
pub(super) async fn get(client: &Client, path: &str) -> Result<Metadata, Status> {
    Ok(read(client, path, ONE).await?.metadata)
}

/// Every item of a list, and its resource version.
pub(super) async fn list(client: &Client, path: &str) -> Result<(Vec<Metadata>, String), Status> {
    let list = read(client, path, MANY).await?;
    let items = list.items.into_iter().flatten().map(|item| item.metadata);
    Ok((items.collect(), list.metadata.resource_version))
}

async fn read(client: &Client, path: &str, accept: &str) -> Result<Object, Status> {
    let response = client.read(path, accept, true).await?;
    if response.status().is_success() {
        decode(response.body())
    } else {
        Err(status_of(&response))
    }
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Status> {
    serde_json::from_slice(bytes).map_err(broken)
}

fn broken(cause: impl std::fmt::Display) -> Status {
    Status::new(
        502,
        format!("the API server's answer broke off or is not JSON: {cause}"),
    )
}

/// An open watch.
pub(super) struct Changes {
    body: Body,
    framer: Framer,
    /// What has arrived, and the framer has not had.
    chunk: Bytes,
    deadline: Instant,
    /// Where to resume.
    pub(super) resource_version: String,
}

impl Changes {
    /// Watches `path` after `resource_version`, or from its present state if that is empty.
    pub(super) async fn open(
        client: &Client,
        path: &str,
        resource_version: String,
    ) -> Result<Self, Status> {
        let seconds = fastrand::u64(600..1200);
        let deadline = Instant::now() + Duration::from_secs(seconds) + GRACE;
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair("watch", "true")
            .append_pair("allowWatchBookmarks", "true")
            .append_pair("timeoutSeconds", &seconds.to_string())
            .append_pair("resourceVersion", &resource_version)
            .finish();
        let request = http::Request::get(format!("{path}?{query}")).header(ACCEPT, ONE);
        let request = request.body(full(Bytes::new())).map_err(broken)?;
        let opening = async {
            let (head, body) = client.send(request, Lane::Long).await?.into_parts();
            if head.status.is_success() {
                return Ok(body);
            }
            let body = body.collect().await.map_err(broken)?.to_bytes();
            Err(status_of(&http::Response::from_parts(head, body)))
        };
        Ok(Self {
            body: tokio::time::timeout(GRACE, opening)
                .await
                .map_err(broken)??,
            framer: Framer::new(Encoding::Json),
            chunk: Bytes::new(),
            deadline,
            resource_version,
        })
    }

    /// The next change, or `None` once the server has ended the watch.
    pub(super) async fn next(&mut self) -> Result<Option<Change>, Status> {
        while let Some(line) = self.line().await? {
            let frame = decode(&line)?;
            if let Frame::Added(seen)
            | Frame::Modified(seen)
            | Frame::Deleted(seen)
            | Frame::Bookmark(seen) = &frame
            {
                self.resource_version
                    .clone_from(&seen.metadata.resource_version);
            }
            match frame {
                Frame::Added(seen) | Frame::Modified(seen) => {
                    return Ok(Some(Change::Exists(seen.metadata)));
                }
                Frame::Deleted(seen) => return Ok(Some(Change::Deleted(seen.metadata.name))),
                Frame::Bookmark(_) => {}
                Frame::Error(status) => return Err(status),
            }
        }
        Ok(None)
    }

    async fn line(&mut self) -> Result<Option<Bytes>, Status> {
        loop {
            if let Some(line) = self.framer.next(&mut self.chunk)? {
                return Ok(Some(line));
            }
            let frame = timeout_at(self.deadline, self.body.frame()).await;
            let Some(frame) = frame.map_err(broken)? else {
                return Ok(None);
            };
            self.chunk = frame.map_err(broken)?.into_data().unwrap_or_default();
        }
    }
}
