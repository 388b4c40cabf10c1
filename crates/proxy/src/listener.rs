//! The TLS listener, for HTTP/2 and HTTP/1.1. A drain lets each connection finish what it began.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use corral_upstream::{BoxError, holding};
use futures_util::future::{BoxFuture, FutureExt};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use rustls::pki_types::CertificateDer;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::metrics::Raised;
use crate::seats::{Seat, Seats};
use crate::serve::Service;

/// A 64 KiB token beside hundreds of impersonated groups takes half of this.
const MOST_HEADER_BYTES: usize = 256 << 10;
const MOST_HTTP1_HEADERS: usize = 2000;
const MOST_STRANGERS: usize = 512;
/// One for the process, as its descriptors are.
static SEATS: LazyLock<Arc<Seats>> = LazyLock::new(|| Seats::new(MOST_STRANGERS));

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than clients keep an idle connection, so that it is they who close it.
const HTTP1_IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const PING_INTERVAL: Duration = Duration::from_secs(30);
/// A client that is stopped in a debugger or by Ctrl-Z gets this long to answer a ping.
const PING_TIMEOUT: Duration = Duration::from_secs(90);
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

const BACKLOG: u32 = 1024;

/// The certificates that a client showed, which the handshake proves it to hold, and no more.
#[derive(Clone)]
pub(crate) struct Chain(pub(crate) Arc<[CertificateDer<'static>]>);

/// A listener on `address`, and the address that it got.
pub fn bind(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let bound = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, bound))
}

/// Ends watches, and gives other requests until `timeout` to finish.
pub(crate) async fn drain(drain: &CancellationToken, connections: &TaskTracker, timeout: Duration) {
    drain.cancel();
    connections.close();
    match tokio::time::timeout(timeout, connections.wait()).await {
        Ok(()) => tracing::info!("stopped"),
        Err(_) => tracing::warn!("cutting the connections still open after {timeout:?}"),
    }
}

pub(crate) async fn accept(
    listener: TcpListener,
    tls: TlsAcceptor,
    service: Arc<Service>,
    connections: TaskTracker,
) {
    while let Some(socket) = service.drain.run_until_cancelled(next(&listener)).await {
        connections.spawn(converse(
            socket,
            tls.clone(),
            service.clone(),
            connections.clone(),
        ));
    }
}

/// The next connection. Running out of descriptors passes, so it only pauses the listener.
pub async fn next(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                _ = socket.set_nodelay(true);
                return socket;
            }
            Err(error) => tracing::warn!("cannot accept a connection: {error}"),
        }
        tokio::time::sleep(ACCEPT_PAUSE).await;
    }
}

pub(crate) async fn converse(
    socket: TcpStream,
    tls: TlsAcceptor,
    service: Arc<Service>,
    all: TaskTracker,
) {
    let _open = Raised::new(&service.metrics.connections);
    match SEATS.take(socket.peer_addr().ok().map(|peer| peer.ip())) {
        Some(seat) => {
            seat.keep(Box::pin(greet(socket, tls, service, all, seat.clone())))
                .await
        }
        None => tracing::warn!(
            "refusing a connection, as busy ones fill half of the limit on open files; raise it"
        ),
    }
}

async fn greet(
    socket: TcpStream,
    tls: TlsAcceptor,
    service: Arc<Service>,
    all: TaskTracker,
    seat: Arc<Seat>,
) {
    let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(socket));
    let stream = match service.drain.run_until_cancelled(handshake).await {
        Some(Ok(Ok(stream))) => stream,
        Some(Ok(Err(error))) if error.kind() == std::io::ErrorKind::InvalidData => {
            return tracing::warn!(
                "a client failed at TLS: {error}; it must use https and trust our ca.crt"
            );
        }
        _ => return,
    };
    if let Err(error) = speak_http(stream, service, all, seat).await {
        tracing::debug!("a client's connection ended: {error}");
    }
}

/// Not `async`: rustc cannot prove a hyper connection `Send` while it is held across an `await`.
fn speak_http(
    stream: TlsStream<TcpStream>,
    service: Arc<Service>,
    all: TaskTracker,
    seat: Arc<Seat>,
) -> BoxFuture<'static, Result<(), BoxError>> {
    let mut drain = Box::pin(service.drain.clone().cancelled_owned().fuse());
    let chain = stream.get_ref().1.peer_certificates();
    let chain = chain.map(|chain| Chain(chain.into()));
    let handler = service_fn(move |mut request: http::Request<_>| {
        if let Some(chain) = &chain {
            request.extensions_mut().insert(chain.clone());
        }
        // An upgraded connection outlives this future; its tunnel keeps this to hold up a drain.
        request.extensions_mut().insert(all.token());
        request.extensions_mut().insert(Arc::downgrade(&seat));
        let (service, turn) = (service.clone(), seat.begin());
        async move {
            let response = service.handle(request).await;
            turn.answered(response.status());
            Ok::<_, Infallible>(response.map(|body| holding(body, turn)))
        }
        .boxed()
    });
    let builder = builder();
    let connection = builder.serve_connection_with_upgrades(TokioIo::new(stream), handler);
    let mut connection = Box::pin(connection.into_owned());
    Box::pin(poll_fn(move |cx| {
        if drain.poll_unpin(cx).is_ready() {
            connection.as_mut().graceful_shutdown();
        }
        connection.poll_unpin(cx)
    }))
}

fn builder() -> Builder<TokioExecutor> {
    let mut builder = Builder::new(TokioExecutor::new());
    builder
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(HTTP1_IDLE_TIMEOUT)
        .max_buf_size(MOST_HEADER_BYTES)
        .max_headers(MOST_HTTP1_HEADERS)
        // Some SPDY and WebSocket clients match header names by case.
        .title_case_headers(true);
    builder
        .http2()
        .timer(TokioTimer::new())
        .max_concurrent_streams(1000)
        .max_pending_accept_reset_streams(1000)
        .max_header_list_size(MOST_HEADER_BYTES as u32)
        .max_send_buf_size(128 << 10)
        .initial_connection_window_size(16 << 20)
        .keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT);
    builder
}

/// Runs `wait` on behalf of a connection that is not served yet. `None` if it had to make way.
pub async fn as_stranger<T>(peer: Option<SocketAddr>, wait: impl Future<Output = T>) -> Option<T> {
    let (seat, mut outcome) = (SEATS.take(peer.map(|peer| peer.ip()))?, None);
    seat.keep(async { outcome = Some(wait.await) }).await;
    outcome
}
