//! A watch that we make for ourselves, whose objects are decoded.

use std::time::Duration;

use bytes::Bytes;
use corral_api::{Encoding, Query, Status};
use corral_upstream::{Body, Client, Lane, full, status_of};
use corral_wire::{Event, EventType, Framer, Malformed};
use http::header::ACCEPT;
use http_body_util::BodyExt;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::{Instant, timeout, timeout_at};

use crate::view::whole;

/// How long past its own timeout a watch may stay open before we take it for dead.
const GRACE: Duration = Duration::from_secs(30);

/// What became of an object.
#[derive(Debug, Deserialize)]
#[serde(tag = "type", content = "object")]
pub enum Seen<T> {
    /// It was added or modified.
    #[serde(rename = "ADDED", alias = "MODIFIED")]
    Exists(T),
    /// It is gone.
    #[serde(rename = "DELETED")]
    Deleted(T),
}

/// An open watch.
pub struct Changes {
    body: Body,
    framer: Framer,
    /// What has arrived, and the framer has not had.
    chunk: Bytes,
    deadline: Instant,
    resource_version: String,
}

impl Changes {
    /// Watches `path` after `resource_version`, or from its present state if that is empty.
    /// `accept` must ask for JSON.
    pub async fn open(
        client: &Client,
        path: &str,
        accept: &str,
        resource_version: String,
    ) -> Result<Self, Status> {
        let seconds = fastrand::u64(600..1200);
        let deadline = Instant::now() + Duration::from_secs(seconds) + GRACE;
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let query = Query::parse(query)
            .with("watch", true)
            .with("allowWatchBookmarks", true)
            .with("timeoutSeconds", seconds)
            .with("resourceVersion", &resource_version);
        let request = http::Request::get(format!("{path}?{query}")).header(ACCEPT, accept);
        let request = request.body(full(Bytes::new())).map_err(broken)?;
        let opening = async {
            match client.send(request, Lane::Long).await? {
                response if response.status().is_success() => Ok(response.into_body()),
                refusal => Err(status_of(&whole(refusal).await?)),
            }
        };
        Ok(Self {
            body: timeout(GRACE, opening).await.map_err(broken)??,
            framer: Framer::new(Encoding::Json),
            chunk: Bytes::new(),
            deadline,
            resource_version,
        })
    }

    /// Where to resume.
    pub fn resource_version(&self) -> &str {
        &self.resource_version
    }

    /// The next change, or `None` once the server has ended the watch.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<Seen<T>>, Status> {
        while let Some(line) = self.line().await? {
            let event = Event::parse(Encoding::Json, line.clone())?;
            let seen = match event.kind {
                EventType::Error(status) => return Err(status),
                EventType::Bookmark => None,
                EventType::Change => Some(serde_json::from_slice(&line).map_err(Malformed::from)?),
            };
            if let Some(revision) = event.revision {
                self.resource_version = revision.to_string();
            }
            if seen.is_some() {
                return Ok(seen);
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

fn broken(cause: impl std::fmt::Display) -> Status {
    Status::new(502, format!("the API server's answer broke off: {cause}"))
}
