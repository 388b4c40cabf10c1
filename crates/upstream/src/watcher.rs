//! The list-then-watch loop with which we follow objects for our own use.
//!
//! The proxy does not use it for its clients' watches, whose objects it never decodes.

use std::time::Duration;

use bytes::Bytes;
use corral_api::{Encoding, Query, Status};
use corral_wire::{Event, EventType, Framer, Malformed};
use http::header::ACCEPT;
use http_body_util::BodyExt;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::{Instant, timeout, timeout_at};

use crate::response::broken;
use crate::{ApiError, Body, Client, ConnectionClass, METADATA, full, status_of, whole};

/// How long a watch may take to open, and how long it may stay open past its own timeout.
const GRACE: Duration = Duration::from_secs(30);

/// One step of a [`Watcher`].
#[derive(Debug, PartialEq, Deserialize)]
#[serde(tag = "type", content = "object")]
pub enum WatchEvent<T> {
    /// Every object that exists. They replace all that the caller knew.
    #[serde(skip)]
    Listed(Vec<T>),
    /// The server accepted a watch.
    #[serde(skip)]
    Opened,
    /// An object was added or modified.
    #[serde(rename = "ADDED", alias = "MODIFIED")]
    Applied(T),
    /// An object was deleted.
    #[serde(rename = "DELETED")]
    Deleted(T),
    /// The server ended the watch without an error, as it does at the watch's timeout.
    #[serde(skip)]
    Closed,
}

/// Follows a collection or one object: it lists, watches, resumes, and lists again when it must.
///
/// - A caller that applies every event has the server's state, and misses no change.
/// - An error does not end the watcher. If a watch breaks or is throttled, it resumes from the last
///   version that it saw. After any other error it lists again, since a server that was away may come
///   back with a restored store.
/// - It never sleeps between attempts. The caller paces them, usually with a [`Backoff`](crate::Backoff).
pub struct Watcher {
    client: Client,
    path: String,
    query: Query,
    accept: &'static str,
    /// Set if `path` is a single object, which is watched at this other path.
    object_watch_path: Option<String>,
    /// The version to watch from. `None` if the next step is a list.
    version: Option<String>,
    stream: Option<EventStream>,
}

impl Watcher {
    /// Follows the objects that `query` selects in the collection at `path`. `accept` is
    /// [`JSON`](crate::JSON) or [`METADATA`].
    pub fn new(client: &Client, path: &str, query: Query, accept: &'static str) -> Self {
        Self {
            client: client.clone(),
            path: path.into(),
            query,
            accept,
            object_watch_path: None,
            version: None,
            stream: None,
        }
    }

    /// Follows the metadata of the object at `path`, for a caller who may not list its collection. A GET
    /// takes the place of the list, and is repeated whenever the watch ends.
    pub fn object(client: &Client, path: &str, watch_path: String) -> Self {
        Self {
            object_watch_path: Some(watch_path),
            ..Self::new(client, path, Query::default(), METADATA)
        }
    }

    /// Closes any open watch. The next step watches from `version`, or lists if that is `None`.
    pub fn restart_from(&mut self, version: Option<String>) {
        (self.version, self.stream) = (version, None);
    }

    /// Whether the next step is a list.
    pub fn needs_list(&self) -> bool {
        self.version.is_none()
    }

    /// Whether a watch is open, so that the next step sends no request.
    pub fn is_open(&self) -> bool {
        self.stream.is_some()
    }

    /// Takes the next step. If the future is dropped before it completes, no event is lost.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<WatchEvent<T>, ApiError> {
        let Some(version) = &mut self.version else {
            return self.list().await.map(WatchEvent::Listed);
        };
        let was_open = self.stream.is_some();
        let event = match &mut self.stream {
            Some(stream) => stream.next(version).await,
            None => self.open().await.map(|()| WatchEvent::Opened),
        };
        let event = event.map_err(ApiError::from);
        match &event {
            Ok(WatchEvent::Opened | WatchEvent::Applied(_) | WatchEvent::Deleted(_)) => {}
            Err(error) if !was_open && error.status().code != 429 => self.restart_from(None),
            Ok(_) | Err(ApiError::Transient(_)) if self.object_watch_path.is_none() => {
                self.stream = None
            }
            _ => self.restart_from(None),
        }
        event
    }

    async fn list<T: DeserializeOwned>(&mut self) -> Result<Vec<T>, ApiError> {
        if self.object_watch_path.is_none() {
            let listing = self
                .client
                .list(&self.path, self.query.clone(), self.accept)
                .await?;
            self.version = Some(listing.version);
            return Ok(listing.items);
        }
        let found = match self.client.get_as(&self.path, self.accept).await {
            Err(ApiError::NotFound(_)) => Vec::new(),
            object => vec![object?],
        };
        // A watch with no version begins with the object's present state.
        self.version = Some(String::new());
        Ok(found)
    }

    async fn open(&mut self) -> Result<(), Status> {
        let seconds = fastrand::u64(600..1200);
        let deadline = Instant::now() + Duration::from_secs(seconds) + GRACE;
        let path = self.object_watch_path.as_ref().unwrap_or(&self.path);
        let query = (self.query.clone())
            .with("watch", true)
            .with("allowWatchBookmarks", true)
            .with("timeoutSeconds", seconds)
            .with(
                "resourceVersion",
                self.version.as_deref().unwrap_or_default(),
            );
        let request = http::Request::get(format!("{path}?{query}"));
        let request = request.header(ACCEPT, self.accept);
        let request = request.body(full(Bytes::new())).map_err(broken)?;
        let opening = async {
            match self.client.send(request, ConnectionClass::Long).await? {
                response if response.status().is_success() => Ok(response.into_body()),
                refusal => Err(status_of(&whole(refusal).await?)),
            }
        };
        self.stream = Some(EventStream {
            body: timeout(GRACE, opening).await.map_err(broken)??,
            framer: Framer::new(Encoding::Json),
            chunk: Bytes::new(),
            deadline,
        });
        Ok(())
    }
}

/// The body of an open watch.
struct EventStream {
    body: Body,
    framer: Framer,
    /// The bytes that have arrived and that the framer has not yet consumed.
    chunk: Bytes,
    deadline: Instant,
}

impl EventStream {
    /// The next change, or `Closed`. Changes and bookmarks both advance `version`.
    async fn next<T: DeserializeOwned>(
        &mut self,
        version: &mut String,
    ) -> Result<WatchEvent<T>, Status> {
        loop {
            let Some(line) = self.framer.next(&mut self.chunk)? else {
                let frame = timeout_at(self.deadline, self.body.frame()).await;
                let Some(frame) = frame.map_err(broken)? else {
                    return Ok(WatchEvent::Closed);
                };
                self.chunk = frame.map_err(broken)?.into_data().unwrap_or_default();
                continue;
            };
            let event = Event::parse(Encoding::Json, line.clone())?;
            let change = match event.kind {
                EventType::Error(status) => return Err(status),
                EventType::Bookmark => None,
                EventType::Change => Some(serde_json::from_slice(&line).map_err(Malformed::from)?),
            };
            if let Some(revision) = event.revision {
                *version = revision.to_string();
            }
            if let Some(change) = change {
                return Ok(change);
            }
        }
    }
}
