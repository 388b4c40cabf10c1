//! A request's one way through the proxy: parsed once, authenticated, answered, recorded.

use std::sync::Arc;
use std::time::Instant;

use corral_api::{Request, Status, Target, Verb};
use corral_scope::{Plan, route};
use corral_upstream::{Body, holding, holding_until_sent};
use http::{HeaderMap, HeaderValue, Response, StatusCode, header};
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;

use crate::gate::{Caller, Gate};
use crate::listener::Chain;
use crate::metrics::{Metrics, Raised};
use crate::record::Recorder;
use crate::shared::{Passage, Share};
use crate::view::{self, Answer, Failure, Reviewed, Scopes, Views};
use crate::{failure, forward, frames, shared, upload};

pub(crate) struct Service {
    pub(crate) gate: Gate,
    pub(crate) views: Views,
    pub(crate) recorder: Option<Arc<Recorder>>,
    pub(crate) metrics: Arc<Metrics>,
    /// Cancelled when watches are to end.
    pub(crate) drain: CancellationToken,
}

impl Service {
    pub(crate) async fn handle(&self, http: http::Request<Incoming>) -> Response<Body> {
        let began = Instant::now();
        let (method, uri) = (http.method().clone(), http.uri().clone());
        let request = Request::parse(method.as_str(), uri.path(), uri.query().unwrap_or(""));
        let in_flight = Raised::new(&self.metrics.in_flight(request.verb));
        let http = http.map(upload::body);
        // The query is never logged: that of an exec holds its command line.
        let (verb, path) = (request.verb.as_str(), uri.path());
        let response = self.answer(&request, http).await.unwrap_or_else(|status| {
            if status.code >= 500 {
                tracing::warn!(
                    verb,
                    path,
                    code = status.code,
                    cause = status.message,
                    "request failed"
                );
            }
            failure::response(&status)
        });
        let (code, elapsed) = (response.status().as_u16(), began.elapsed());
        self.metrics.record(request.verb, code, elapsed);
        tracing::debug!(verb, path, code, ?elapsed, "request");
        response.map(|body| holding(body, in_flight))
    }

    async fn answer(
        &self,
        request: &Request,
        mut http: http::Request<Body>,
    ) -> Result<Response<Body>, Status> {
        let chain = http.extensions().get::<Chain>().cloned();
        let chain = chain.as_ref().map_or(&[][..], |chain| &chain.0);
        let mut caller = match &self.recorder {
            Some(recorder) => Box::pin(recorder.admit(&self.gate, http.headers_mut())).await?,
            None => self.gate.admit(http.headers_mut(), chain)?,
        };
        let scopes = self.views.scopes();
        let share = (scopes.check_in(&mut caller, request, http.extensions_mut())).await?;
        let plan = route(request, scopes.common().policy());
        let response = self.carry_out(plan, &caller, request, http).await?;
        Ok(match share {
            Some(share) => response.map(|body| holding_until_sent(body, share)),
            None => response,
        })
    }

    async fn carry_out(
        &self,
        plan: Plan<'_>,
        caller: &Caller,
        request: &Request,
        http: http::Request<Body>,
    ) -> Result<Response<Body>, Status> {
        match plan {
            Plan::Forward => self.forward(caller, request, http).await,
            Plan::Collection(target) => {
                Box::pin(self.collection(caller, request, target, http)).await
            }
            Plan::DerivedObject => {
                match Box::pin(self.views.derived_object(caller, request, http.headers())).await? {
                    Some(response) => Ok(response),
                    None => self.forward(caller, request, http).await,
                }
            }
            Plan::AccessReview => {
                Box::pin(self.review(caller, request, Reviewed::Access, http)).await
            }
            Plan::RulesReview => {
                Box::pin(self.review(caller, request, Reviewed::Rules, http)).await
            }
        }
    }

    async fn forward(
        &self,
        caller: &Caller,
        request: &Request,
        http: http::Request<Body>,
    ) -> Result<Response<Body>, Status> {
        self.forward_until(&self.drain, caller, request, http).await
    }

    /// A watch ends when `end` is cancelled.
    async fn forward_until(
        &self,
        end: &CancellationToken,
        caller: &Caller,
        request: &Request,
        http: http::Request<Body>,
    ) -> Result<Response<Body>, Status> {
        let send = |http| forward::forward(caller, request, http, end);
        let accept = http.headers().get(header::ACCEPT).cloned();
        let response = match &caller.witness {
            Some(witness) => Box::pin(witness.forward(request, http, send)).await?,
            None => send(http).await?,
        };
        if response.status() != StatusCode::FORBIDDEN {
            return Ok(response);
        }
        Box::pin(self.refused(caller, request, accept, response)).await
    }

    /// To the server's 403, a proxy adds the remedy, and a gateway may have a better answer.
    async fn refused(
        &self,
        caller: &Caller,
        request: &Request,
        accept: Option<HeaderValue>,
        mut refusal: Response<Body>,
    ) -> Result<Response<Body>, Status> {
        match (self.views.scopes(), &request.target) {
            (Scopes::Ruled(realm), _) => {
                let headers = HeaderMap::from_iter(accept.map(|accept| (header::ACCEPT, accept)));
                let better = shared::soften(realm, &self.views, caller, request, &headers);
                return Ok(better.await?.unwrap_or(refusal));
            }
            (Scopes::Tracked(_), Some(target)) => {
                let remedy = (self.views).explain_refusal(&caller.client, request.verb, target);
                if let Some(warning) = remedy.await {
                    refusal.headers_mut().append(header::WARNING, warning);
                }
            }
            (Scopes::Tracked(_), None) => {}
        }
        Ok(refusal)
    }

    async fn collection(
        &self,
        caller: &Caller,
        request: &Request,
        target: &Target,
        mut http: http::Request<Body>,
    ) -> Result<Response<Body>, Status> {
        let passage = match (self.views.scopes(), request.verb) {
            (Scopes::Ruled(realm), Verb::Watch) => {
                Some(Passage::new(realm, caller.user().await?, &target.resource))
            }
            _ => None,
        };
        match self
            .views
            .collection(caller, request, target, http.headers())
            .await
        {
            Ok(Answer::Whole(response)) => Ok(response),
            Ok(Answer::Frames(encoding, frames, headers)) => {
                let mut response = frames::respond(&mut http, encoding, frames);
                response.headers_mut().extend(headers);
                Ok(response)
            }
            Ok(Answer::Pass) => {
                let end = self.drain.child_token();
                if let Some((passage, share)) = passage.zip(http.extensions().get::<Arc<Share>>()) {
                    passage.guard(share, end.clone());
                }
                self.forward_until(&end, caller, request, http).await
            }
            Ok(Answer::Unknown) => {
                match forward::forward(caller, request, http, &self.drain).await? {
                    refusal if refusal.status().as_u16() >= 400 => Ok(refusal),
                    _ => Err(Status::new(
                        503,
                        "this resource is not in the server's discovery yet, so it cannot be confined; try again",
                    )),
                }
            }
            Err(Failure {
                original: Some(response),
                ..
            }) => Ok(forward::relay(*response)),
            Err(Failure { status, .. }) => Err(status),
        }
    }

    async fn review(
        &self,
        caller: &Caller,
        request: &Request,
        kind: Reviewed,
        mut http: http::Request<Body>,
    ) -> Result<Response<Body>, Status> {
        let accept = view::accept(http.headers())?.for_object();
        let headers = http.headers_mut();
        headers.extend(HeaderValue::try_from(accept).map(|accept| (header::ACCEPT, accept)));
        headers.remove(header::ACCEPT_ENCODING);
        let response = self.forward(caller, request, http).await?;
        if !response.status().is_success() {
            return Ok(response);
        }
        self.views.amend(caller, kind, response).await
    }
}
