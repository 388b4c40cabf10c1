//! Answers that no server gave: the `empty` and `derive` modes of `--cluster-resource`.
//!
//! Both are served from a journal, so they follow one set of rules for versions. Only reads come
//! here, and the first answer for each resource is logged.

mod crds;
mod discovery;
mod rendering;
mod watch;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use corral_api::{Accept, Encoding, ListOptions, Request, Revision, Status, WatchOptions};
use corral_scope::derived::Journal;
use corral_upstream::{Body, Client, full};
use http::{HeaderValue, Response, header};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::{crds::Crds, rendering::Rendering, watch::Watch};

/// A controller that checks its CRDs one by one need not read discovery for each.
const GET_MAX_AGE: Duration = Duration::from_secs(1);
const NO_LABELS: &str = r#"299 - "kube-corral: derived CRDs have no labels, so a label selector sees none of the real ones""#;

/// What to answer with.
#[derive(Debug, Clone)]
pub(crate) enum Source {
    /// No objects, of this type.
    Empty { api_version: String, kind: String },
    /// Derived CRDs. The store's revision is read in one of `namespaces`.
    Crds { namespaces: Vec<String> },
}

/// The synthetic views of one cluster. Callers must be authenticated, as they share what is derived.
pub(crate) struct Synthetic {
    crds: Arc<Crds>,
    poll_interval: Duration,
    drain: CancellationToken,
    announced: Mutex<HashSet<String>>,
}

impl Synthetic {
    /// Nothing is read until a client asks, and nothing is polled unless one watches.
    pub(crate) fn new(poll_interval: Duration, drain: CancellationToken) -> Self {
        Self {
            crds: Arc::default(),
            poll_interval,
            drain,
            announced: Mutex::default(),
        }
    }

    /// A list, always in one page: a server may ignore `limit`.
    pub(crate) async fn list(
        &self,
        client: &Client,
        source: Source,
        request: &Request,
        accept: &Accept,
    ) -> Result<Response<Body>, Status> {
        let options = ListOptions::parse(&request.query)?;
        if options.continue_token.is_some() {
            return Err(Status::new(
                400,
                "this list has one page, so no continue token is valid",
            ));
        }
        let rendering = Rendering::new(&source, request, accept)?;
        let journal = self.journal(client, &source, Duration::ZERO).await?;
        let body = rendering.list(journal.read(options.freshness)?, journal.head())?;
        let mut response = respond(rendering.encoding(), body);
        if matches!(source, Source::Crds { .. }) && !request.query.text("labelSelector").is_empty()
        {
            response
                .headers_mut()
                .insert(header::WARNING, HeaderValue::from_static(NO_LABELS));
        }
        Ok(response)
    }

    /// One derived CRD. `None` if there is no such one, and the server must answer.
    pub(crate) async fn get(
        &self,
        client: &Client,
        namespaces: &[String],
        request: &Request,
        accept: &Accept,
    ) -> Result<Option<Response<Body>>, Status> {
        let Some(name) = request
            .target
            .as_ref()
            .and_then(|target| target.name.as_ref())
        else {
            return Ok(None);
        };
        let source = Source::Crds {
            namespaces: namespaces.to_vec(),
        };
        let rendering = Rendering::new(&source, request, accept)?;
        let mut journal = self.journal(client, &source, GET_MAX_AGE).await?;
        if journal.get(name).is_none() {
            journal = self.journal(client, &source, Duration::ZERO).await?;
        }
        let body = journal
            .get(name)
            .map(|entry| rendering.alone(entry))
            .transpose()?;
        Ok(body.map(|body| respond(rendering.encoding(), body)))
    }

    /// The frames of a watch, which ends when the receiver is dropped.
    pub(crate) async fn watch(
        &self,
        client: &Client,
        source: Source,
        request: &Request,
        accept: &Accept,
    ) -> Result<(Encoding, mpsc::Receiver<Bytes>), Status> {
        let options = WatchOptions::parse(&request.query)?;
        let rendering = Rendering::new(&source, request, accept)?;
        let encoding = rendering.encoding();
        let journal = self.journal(client, &source, Duration::ZERO).await?;
        let feed = match source {
            Source::Empty { .. } => None,
            Source::Crds { namespaces } => Some(self.crds.feed(
                client.clone(),
                namespaces,
                self.poll_interval,
            )),
        };
        let (watch, frames) = Watch::new(rendering, options);
        let drain = self.drain.clone();
        tokio::spawn(drain.run_until_cancelled_owned(watch.serve(journal, feed)));
        Ok((encoding, frames))
    }

    async fn journal(
        &self,
        client: &Client,
        source: &Source,
        max_age: Duration,
    ) -> Result<Arc<Journal>, Status> {
        match source {
            Source::Empty { api_version, kind } => {
                self.announce(format!("answering that there is no {kind} ({api_version}), whatever the cluster holds, as --cluster-resource says `empty`"));
                Ok(Arc::new(Journal::new(BTreeMap::new(), Revision::ORIGIN)))
            }
            Source::Crds { namespaces } => {
                self.announce("answering with CustomResourceDefinitions derived from discovery, as --cluster-resource says `derive`".into());
                self.crds.read(client, namespaces, max_age).await
            }
        }
    }

    fn announce(&self, message: String) {
        let mut announced = self.announced.lock();
        if !announced.contains(&message) {
            tracing::warn!("{message}");
            announced.insert(message);
        }
    }
}

fn respond(encoding: Encoding, body: Bytes) -> Response<Body> {
    let mut response = Response::new(full(body));
    let media_type = HeaderValue::from_static(encoding.media_type());
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, media_type);
    response
}
