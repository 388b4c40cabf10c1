//! Answers cluster-wide reads from the scope, with no credentials but the caller's.
//!
//! The state machines are in `corral-scope`. This module feeds them with upstream requests, and
//! keeps their state for each identity.

mod catalog;
mod failure;
mod findings;
mod lane;
mod layout;
mod list;
mod namespace_objects;
mod read;
mod recheck;
mod recorded;
mod remedy;
mod review;
mod stream;
mod tenants;
mod viewpoint;
mod watch;
mod whole;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use corral_api::{
    Accept, ApiResource, Encoding, FieldSelector, ListOptions, Request, ResourceAttributes, Status,
    Target, Verb, WatchOptions,
};
use corral_scope::{Snapshot, View};
use corral_upstream::{Body, Client, full};
use corral_wire::status;
use http::{HeaderMap, HeaderValue, Response, header};
use tokio::sync::{mpsc, watch::Receiver};
use tokio_util::sync::CancellationToken;

use self::{
    catalog::Catalog, layout::Split, read::Read, remedy::Place, tenants::Tenants, viewpoint::Topic,
};
pub(crate) use self::{failure::Failure, review::Reviewed, whole::whole};
use crate::{
    Settings,
    gate::Caller,
    made::{Made, Source},
    metrics::Metrics,
};

/// Derived CRDs are polled at least this often, as discovery is cheap to read.
const DERIVED_POLL: Duration = Duration::from_secs(5);

/// What becomes of a cluster-wide read.
pub(crate) enum Answer {
    /// The whole response.
    Whole(Response<Body>),
    /// The frames of a watch, and the headers to send before them.
    Frames(Encoding, mpsc::Receiver<Bytes>, HeaderMap),
    /// The resource has no view: upstream answers.
    Pass,
    /// Discovery does not know the resource: upstream says why, but may not answer with objects.
    Unknown,
}

/// Every view of one scope.
pub(crate) struct Views {
    tenants: Arc<Tenants>,
    catalog: Catalog,
    made: Made,
    remedies: remedy::Logged,
    order_window: Duration,
    metrics: Arc<Metrics>,
    drain: CancellationToken,
}

impl Views {
    /// `has_past` says whether an earlier proxy may have served the same clients.
    pub(crate) fn new(
        scope: Receiver<Arc<Snapshot>>,
        has_past: bool,
        settings: &Settings,
        metrics: Arc<Metrics>,
        drain: CancellationToken,
    ) -> Self {
        Self {
            tenants: Tenants::new(scope, settings.recheck_interval, has_past),
            catalog: Catalog::default(),
            made: Made::new(settings.recheck_interval.min(DERIVED_POLL), drain.clone()),
            remedies: remedy::Logged::default(),
            order_window: settings.order_window,
            metrics,
            drain,
        }
    }

    /// The scope as it is now.
    pub(crate) fn scope(&self) -> Arc<Snapshot> {
        self.tenants.scope.borrow().clone()
    }

    /// Answers a cluster-wide list or watch of `target`.
    pub(crate) async fn collection(
        &self,
        caller: &Caller,
        request: &Request,
        target: &Target,
        headers: &HeaderMap,
    ) -> Result<Answer, Failure> {
        let (client, scope) = (&caller.client, self.scope());
        let view_if = |namespaced| View::of(&target.resource, namespaced, scope.policy());
        if view_if(true).is_none() && view_if(false).is_none() {
            return Ok(Answer::Pass);
        }
        // First, as what follows is shared between callers, and only for those whom the server knows.
        let identity = caller.identity().await?;
        let Some(resource) = self.catalog.resource(client, target).await? else {
            return Ok(Answer::Unknown);
        };
        let Some(view) =
            view_if(resource.namespaced).filter(|_| resource.supports(request.verb.as_str()))
        else {
            return Ok(Answer::Pass);
        };
        let accept = accept(headers)?;
        if let Some(source) = self.made_source(&view, target, &resource) {
            return Ok(match request.verb {
                Verb::Watch => {
                    let (encoding, frames) =
                        self.made.watch(client, source, request, &accept).await?;
                    Answer::Frames(encoding, frames, HeaderMap::new())
                }
                _ => Answer::Whole(self.made.list(client, source, request, &accept).await?),
            });
        }
        let unconfined = view == View::Namespaces && !scope.policy().merges(&target.resource);
        let fields = request
            .query
            .text("fieldSelector")
            .parse::<FieldSelector>()
            .unwrap_or_default();
        let name = fields
            .required("metadata.name")
            .unwrap_or_default()
            .to_owned();
        let topic = Topic {
            resource: target.resource.clone(),
            view,
            name,
        };
        let (tenant, viewpoint) = self.tenants.enter(identity, client, topic);
        viewpoint
            .learn_reach(client, self.tenants.recheck_interval)
            .await?;
        // An operator that `--resources` leaves cluster-wide keeps the Namespaces that it may list.
        if unconfined && viewpoint.layout().0.split == Split::Whole {
            return Ok(Answer::Pass);
        }
        let (query, hide_row_objects) = Read::upstream_query(request);
        let read = Read {
            client: client.clone(),
            witness: caller.witness.clone(),
            tenants: self.tenants.clone(),
            tenant,
            viewpoint,
            target: target.clone(),
            shape: Read::shape_for(&accept, target, &resource),
            accept,
            query,
            hide_row_objects,
            gzip: header_text(headers, header::ACCEPT_ENCODING).contains("gzip"),
            warnings: Default::default(),
            metrics: self.metrics.clone(),
        };
        let outcome = match request.verb {
            Verb::Watch => self.watch(read, request).await,
            _ => self.list(read, request).await,
        };
        outcome.inspect_err(|failure| {
            if failure.code() == 403 {
                self.remedies.once(&failure.status.message);
            }
        })
    }

    /// One derived CRD, or `None` if the server must answer.
    pub(crate) async fn derived_object(
        &self,
        caller: &Caller,
        request: &Request,
        headers: &HeaderMap,
    ) -> Result<Option<Response<Body>>, Status> {
        caller.identity().await?;
        self.made
            .get(
                &caller.client,
                &self.namespaces(),
                request,
                &accept(headers)?,
            )
            .await
    }

    /// The remedy for a forwarded request that got 403, logged once. A cluster-wide read also gets
    /// it as a `Warning`, since the caller may have expected a view.
    pub(crate) async fn explain_refusal(
        &self,
        client: &Client,
        verb: Verb,
        target: &Target,
    ) -> Option<HeaderValue> {
        // Admission refuses writes with 403 too, and no rule would help there.
        let action = ResourceAttributes {
            namespace: target.namespace.clone().unwrap_or_default(),
            name: target.name.clone().unwrap_or_default(),
            subresource: target.subresource.clone().unwrap_or_default(),
            ..ResourceAttributes::new(verb, &target.resource)
        };
        if client.can_i(&action).await.ok()? {
            return None;
        }
        let place = match &target.namespace {
            Some(namespace) => Place::Namespace(namespace),
            None if self
                .catalog
                .resource(client, target)
                .await
                .ok()??
                .namespaced =>
            {
                Place::AllNamespaces
            }
            None => Place::Cluster,
        };
        let text = remedy::forwarded(
            verb,
            &target.resource,
            target.subresource.as_deref(),
            place,
            self.scope().policy(),
        );
        self.remedies.once(&text);
        (target.namespace.is_none() && matches!(verb, Verb::List | Verb::Watch))
            .then(|| remedy::warning(&text))
    }

    async fn list(&self, read: Read, request: &Request) -> Result<Answer, Failure> {
        let options = ListOptions::parse(&request.query)?;
        read.inherit_fence().await?;
        let page = list::page(&read, options).await?;
        let mut response = Response::new(full(page.encode()));
        *response.headers_mut() = read.headers();
        let media_type = HeaderValue::from_static(page.shape.encoding.media_type());
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, media_type);
        Ok(Answer::Whole(response))
    }

    async fn watch(&self, read: Read, request: &Request) -> Result<Answer, Failure> {
        let options = WatchOptions::parse(&request.query)?;
        read.inherit_fence().await?;
        let status_encoding = read.accept.for_status();
        let started = watch::open(read, &options).await.and_then(|opened| {
            let (encoding, headers) = (opened.encoding, opened.lanes.read.headers());
            let frames = stream::start(
                opened,
                options.bookmarks,
                self.order_window,
                self.drain.clone(),
            )?;
            Ok(Answer::Frames(encoding, frames, headers))
        });
        match started {
            // As an HTTP status, some clients would retry the same version for ever.
            Err(Failure {
                status: expired, ..
            }) if expired.code == 410 => {
                self.metrics.watches_expired.inc();
                let (sender, frames) = mpsc::channel(1);
                drop(sender.try_send(status::event(status_encoding, &expired)));
                Ok(Answer::Frames(status_encoding, frames, HeaderMap::new()))
            }
            other => other,
        }
    }

    fn made_source(&self, view: &View, target: &Target, resource: &ApiResource) -> Option<Source> {
        match view {
            View::Empty => Some(Source::Empty {
                api_version: target.group_version().to_string(),
                kind: resource.kind.clone(),
            }),
            View::Derived => Some(Source::Crds {
                namespaces: self.namespaces(),
            }),
            View::Namespaced | View::Namespaces | View::Names(_) => None,
        }
    }

    fn namespaces(&self) -> Vec<String> {
        self.scope().candidates().keys().cloned().collect()
    }
}

pub(crate) fn accept(headers: &HeaderMap) -> Result<Accept, Status> {
    Accept::parse(header_text(headers, header::ACCEPT))
}

fn header_text(headers: &HeaderMap, name: header::HeaderName) -> &str {
    headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}
