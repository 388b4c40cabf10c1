//! A cluster-wide list or watch, from finding its view to its answer.

use std::sync::Arc;

use bytes::Bytes;
use corral_api::{
    ApiResource, Encoding, ListOptions, Request, Status, Target, Verb, WatchOptions, WatchStart,
};
use corral_scope::View;
use corral_upstream::Body;
use corral_wire::status;
use http::{HeaderMap, Response, header};
use tokio::sync::mpsc;

use super::{
    Failure, Views, accept, header_text, layout::Split, list, outflow, read::Read, stream,
    tenants::Whose, viewpoint::Topic, watch,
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
        let (client, scopes) = (&caller.client, self.scopes());
        if scopes.passes_for_everybody(&target.resource) {
            return Ok(Answer::Pass);
        }
        // First, as what follows is shared between callers, and only for those whom the server knows.
        let whose = scopes.whose(caller).await?;
        let pass = || self.pass(&whose, request, target, headers);
        if !scopes.may_have_view(&whose.user, &target.resource) {
            return pass();
        }
        let Some(resource) = self.catalog.resource(client, target).await? else {
            return Ok(Answer::Unknown);
        };
        let view = scopes.view(&whose.user, &target.resource, resource.namespaced);
        let Some(view) = view.filter(|_| resource.supports(request.verb.as_str())) else {
            return pass();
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
        let unconfined =
            view == View::Namespaces && !self.scope().policy().merges(&target.resource);
        let topic = Topic::of(&target.resource, view, &request.query);
        let (tenant, viewpoint) = self.tenants.enter(&whose, client, topic)?;
        viewpoint
            .learn_reach(client, self.tenants.recheck_interval)
            .await?;
        let (layout, _) = viewpoint.layout();
        // An operator that `--resources` leaves cluster-wide keeps the Namespaces that it may list.
        if unconfined && layout.split == Split::Whole {
            return Ok(Answer::Pass);
        }
        scopes.check_current()?;
        if layout.is_hopeless() {
            return pass();
        }
        let fan_out = scopes.take_fan_out(&whose.user, &layout, &request.query)?;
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
            allowance: scopes.allowance(&whose.user),
            backlog: scopes.backlog(&whose.user),
            _fan_out: fan_out,
        };
        let outcome = match request.verb {
            Verb::Watch => self.watch(read, request).await,
            _ => self.list(read, request).await,
        };
        outcome.inspect_err(|failure| {
            if failure.code() == 403 && !scopes.is_ruled() {
                self.remedies.once(&failure.status.message);
            }
        })
    }

    /// Leaves a read to the server, unless it goes on from a view that a gateway has since withdrawn.
    fn pass(
        &self,
        whose: &Whose,
        request: &Request,
        target: &Target,
        headers: &HeaderMap,
    ) -> Result<Answer, Failure> {
        if self.scopes().is_ruled()
            && request.verb == Verb::Watch
            && let Ok(WatchOptions {
                start: WatchStart::After(from),
                ..
            }) = WatchOptions::parse(&request.query)
            && Some(from) <= self.tenants.handed_to(whose, &target.resource)
        {
            let gone = Status::expired("the scope changed; list again");
            return Ok(self.expired(accept(headers)?.for_status(), &gone));
        }
        if self.scopes().is_ruled() {
            self.tenants.note_bypass(whose, &target.resource);
        }
        Ok(Answer::Pass)
    }

    /// As an HTTP status, some clients would retry the same version for ever.
    fn expired(&self, encoding: Encoding, gone: &Status) -> Answer {
        self.metrics.watches_expired.inc();
        let (sender, frames) = mpsc::channel(1);
        drop(sender.try_send(status::event(encoding, gone)));
        Answer::Frames(encoding, frames, HeaderMap::new())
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
            Err(failure) if failure.code() == 410 => {
                Ok(self.expired(status_encoding, &failure.status))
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
            View::Namespaced | View::Namespaces | View::Names(_) | View::Shared => None,
        }
    }
}
