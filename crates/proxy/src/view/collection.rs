//! A cluster-wide list or watch, from finding its view to its answer.

use std::sync::Arc;

use bytes::Bytes;
use corral_api::{ApiResource, Encoding, ListOptions, Request, Target, Verb, WatchOptions};
use corral_scope::View;
use corral_upstream::Body;
use corral_wire::status;
use http::{HeaderMap, Response, header};
use tokio::sync::mpsc;

use super::{
    Failure, Views, accept, header_text, layout::Split, list, outflow, read::Read, stream,
    viewpoint::Topic, watch,
};
use crate::{gate::Caller, made::Source};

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

impl Views {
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
        let topic = Topic::of(&target.resource, view, &request.query);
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

    async fn list(&self, read: Read, request: &Request) -> Result<Answer, Failure> {
        let options = ListOptions::parse(&request.query)?;
        read.inherit_fence().await?;
        let read = Arc::new(read);
        let listed = list::page(&read, options).await?;
        Ok(Answer::Whole(outflow::respond(&read, listed)?))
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
}
