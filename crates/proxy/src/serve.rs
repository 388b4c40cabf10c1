//! A request's one way through the proxy: parsed once, authenticated, answered, recorded.

use std::sync::Arc;
use std::time::Instant;

use corral_api::{Request, Status};
use corral_scope::Snapshot;
use corral_upstream::{Body, BoxError, holding};
use http::Response;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::gate::Gate;
use crate::metrics::{Metrics, Raised};
use crate::{Settings, failure, forward};

#[allow(dead_code)]
pub(crate) struct Service {
    pub(crate) gate: Gate,
    pub(crate) scope: watch::Receiver<Arc<Snapshot>>,
    /// Whether an earlier proxy may have served the same clients.
    pub(crate) has_past: bool,
    pub(crate) settings: Settings,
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
        let http = http.map(|body| body.map_err(BoxError::from).boxed());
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
        let caller = self.gate.admit(http.headers_mut())?;
        forward::forward(&caller, request, http, &self.drain).await
    }
}
