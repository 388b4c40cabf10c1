//! Probes and metrics, in plain HTTP on an address of their own. Nothing here reaches the cluster,
//! so an outage of the API server never gets the proxy restarted.

use std::convert::Infallible;
use std::future::ready;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use http::{HeaderValue, Response, StatusCode, header};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::connections::ConnectionLimit;
use crate::listener;

const MOST_CONNECTIONS: usize = 64;
const MOST_HEADER_BYTES: usize = 64 << 10;
const TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// What the probes of a long-lived command report on.
pub trait Probed: Send + Sync + 'static {
    /// Whether `/readyz` passes.
    fn is_ready(&self) -> bool;
    /// The page at `/metrics`, as OpenMetrics text.
    fn metrics(&self) -> String;
}

/// Answers `/healthz`, `/readyz` and `/metrics` at `address`, until the result is dropped.
pub fn serve_probes(
    address: SocketAddr,
    probed: Arc<dyn Probed>,
) -> io::Result<AbortOnDropHandle<()>> {
    let (listener, address) = listener::bind(address)?;
    tracing::info!("probes and metrics are on http://{address}");
    Ok(AbortOnDropHandle::new(tokio::spawn(accept(
        listener, probed,
    ))))
}

async fn accept(listener: TcpListener, probed: Arc<dyn Probed>) {
    let limit = ConnectionLimit::new(MOST_CONNECTIONS);
    loop {
        let socket = listener::next_connection(&listener).await;
        let Some(permit) = limit.take(socket.peer_addr().ok().map(|peer| peer.ip())) else {
            continue;
        };
        let (probed, own) = (probed.clone(), permit.clone());
        let handler = service_fn(move |request: http::Request<_>| {
            drop(own.begin());
            ready(Ok::<_, Infallible>(answer(&*probed, request.uri().path())))
        });
        // The timer closes connections that have gone idle.
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .max_buf_size(MOST_HEADER_BYTES)
            .serve_connection(TokioIo::new(socket), handler);
        tokio::spawn(async move { permit.keep(connection).await });
    }
}

fn answer(probed: &dyn Probed, path: &str) -> Response<String> {
    let (code, kind, body) = match path {
        "/readyz" if !probed.is_ready() => {
            (StatusCode::SERVICE_UNAVAILABLE, TEXT, "not ready".into())
        }
        "/healthz" | "/readyz" => (StatusCode::OK, TEXT, "ok".into()),
        "/metrics" => (StatusCode::OK, OPEN_METRICS, probed.metrics()),
        _ => (
            StatusCode::NOT_FOUND,
            TEXT,
            "try /healthz, /readyz or /metrics".into(),
        ),
    };
    let mut response = Response::new(body);
    *response.status_mut() = code;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}
