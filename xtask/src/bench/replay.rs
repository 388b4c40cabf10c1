//! An upstream that costs next to nothing, and a plain TLS relay, each on a thread of its own.
//!
//! The upstream serves ConfigMaps in any namespace. A watch's label selector, `events=N,burst=B`,
//! says how many events it gets, and how many of them go in one HTTP/2 frame.

use std::convert::Infallible;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, mpsc};

use anyhow::Result;
use bytes::Bytes;
use corral_api::Query;
use corral_testkit::{Authority, Endpoint};
use futures_util::{StreamExt, stream};
use http::{Request, Response, header};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::json;
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::cluster::OBJECTS;
use super::connection::{dial, one_thread};
use super::usage::Meter;

/// The versions of namespace `n` are `n` more than a multiple of this.
const STRIDE: u64 = 10_000;
/// Of lists. It is as wide as every version after it, so that all events have one size.
pub(super) const FIRST_VERSION: u64 = 1_000_000_000_000;
const RELAY_BUFFER: usize = 64 << 10;

type Body = UnsyncBoxBody<Bytes, Infallible>;

/// A TLS server on loopback, which runs until this process ends.
pub(super) struct Server {
    pub(super) endpoint: Endpoint,
    pub(super) meter: Meter,
}

impl Server {
    pub(super) fn upstream() -> Result<Self> {
        Self::start(async |stream| {
            let service = hyper::service::service_fn(async |request| answer(request).await);
            let mut server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
            // As the API server.
            server
                .max_concurrent_streams(100)
                .max_pending_accept_reset_streams(1000);
            Ok(server
                .serve_connection(TokioIo::new(stream), service)
                .await?)
        })
    }

    /// Decrypts and encrypts again, and reads nothing of what it carries.
    pub(super) fn relay(upstream: Endpoint) -> Result<Self> {
        Self::start(move |mut client| {
            let upstream = upstream.clone();
            async move {
                let mut server = dial(&upstream).await?;
                tokio::io::copy_bidirectional_with_sizes(
                    &mut client,
                    &mut server,
                    RELAY_BUFFER,
                    RELAY_BUFFER,
                )
                .await?;
                Ok(())
            }
        })
    }

    fn start<F>(serve: impl Fn(TlsStream<TcpStream>) -> F + Send + 'static) -> Result<Self>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (authority, listener) = (
            Authority::generate(),
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?,
        );
        listener.set_nonblocking(true)?;
        let endpoint = Endpoint {
            url: format!("https://{}", listener.local_addr()?),
            ca: authority.certificate(),
        };
        let (tls, runtime) = (acceptor(&authority, &endpoint)?, one_thread()?);
        let (started, meter) = mpsc::channel();
        std::thread::spawn(move || -> Result<()> {
            _ = started.send(Meter::this_thread());
            runtime.block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener)?;
                loop {
                    let (socket, _) = listener.accept().await?;
                    socket.set_nodelay(true)?;
                    if let Ok(stream) = tls.accept(socket).await {
                        tokio::spawn(serve(stream));
                    }
                }
            })
        });
        Ok(Self {
            endpoint,
            meter: meter.recv()??,
        })
    }
}

fn acceptor(authority: &Authority, endpoint: &Endpoint) -> Result<TlsAcceptor> {
    let (chain, key) = authority.server(&["127.0.0.1"]).der();
    let provider = endpoint
        .tls(&corral_testkit::Credential::None)
        .crypto_provider()
        .clone();
    let mut config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(config).into())
}

/// The name of the namespace with this number.
pub(super) fn namespace(number: usize) -> String {
    format!("replay-{number:04}")
}

async fn answer(request: Request<Incoming>) -> Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let asked = body.collect().await?.to_bytes();
    let query = Query::parse(head.uri.query().unwrap_or_default());
    let whole = |text: String| Full::from(text).boxed_unsync();
    let review = |status| whole(json!({"status": status}).to_string());
    let (code, body) = match Vec::from_iter(head.uri.path().split('/').skip(1))[..] {
        ["api", "v1", "namespaces", name, "configmaps"] if query.text("watch").is_empty() => {
            (200, whole(list(name)))
        }
        ["api", "v1", "namespaces", name, "configmaps"] => (200, watch(name, &query)?),
        ["api", "v1"] => {
            let resource = json!({"name": "configmaps", "namespaced": true, "kind": "ConfigMap", "verbs": ["list", "watch"]});
            (
                200,
                whole(json!({"groupVersion": "v1", "resources": [resource]}).to_string()),
            )
        }
        [.., "selfsubjectreviews"] => (201, review(json!({"userInfo": {"username": "tenant"}}))),
        [.., "selfsubjectaccessreviews"] => (
            201,
            review(json!({"allowed": String::from_utf8_lossy(&asked).contains("replay-")})),
        ),
        [.., "selfsubjectrulesreviews"] => {
            let rule =
                json!({"verbs": ["list", "watch"], "apiGroups": [""], "resources": ["configmaps"]});
            (
                201,
                review(json!({"resourceRules": [rule], "incomplete": false})),
            )
        }
        _ => (
            403,
            whole(json!({"kind": "Status", "code": 403, "message": "not replayed"}).to_string()),
        ),
    };
    Ok(Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, "application/json")
        .body(body)?)
}

/// The members of a ConfigMap, laid out as the API server's.
fn object(namespace: &str, name: usize) -> String {
    let object = json!({
        "metadata": {
            "name": format!("object-{name}"),
            "namespace": namespace,
            "uid": "3d1b7e52-6c0f-4a39-9d54-0b8f2a7c61e4",
            "resourceVersion": FIRST_VERSION.to_string(),
            "creationTimestamp": "2026-01-01T00:00:00Z",
            "managedFields": [{
                "manager": "bench", "operation": "Update", "apiVersion": "v1", "time": "2026-01-01T00:00:00Z",
                "fieldsType": "FieldsV1", "fieldsV1": {"f:data": {".": {}, "f:text": {}}},
            }],
        },
        "data": {"text": "x".repeat(1000)},
    });
    object.to_string()
}

fn list(namespace: &str) -> String {
    let items = Vec::from_iter((0..OBJECTS).map(|name| object(namespace, name))).join(",");
    format!(
        r#"{{"kind":"ConfigMapList","apiVersion":"v1","metadata":{{"resourceVersion":"{FIRST_VERSION}"}},"items":[{items}]}}"#
    )
}

/// Its events, and then silence.
fn watch(namespace: &str, query: &Query) -> Result<Body> {
    let mut settings = query
        .text("labelSelector")
        .split(['=', ','])
        .filter_map(|word| word.parse::<u64>().ok());
    let (events, burst) = (settings.next().unwrap_or(0), settings.next().unwrap_or(1));
    let start = query.text("resourceVersion").parse::<u64>()?
        + namespace.trim_start_matches("replay-").parse::<u64>()?;
    let line = format!(
        "{{\"type\":\"MODIFIED\",\"object\":{{\"kind\":\"ConfigMap\",\"apiVersion\":\"v1\",{}}}\n",
        &object(namespace, 0)[1..]
    );
    let (before, after) = line
        .split_once(&FIRST_VERSION.to_string())
        .unwrap_or_default();
    let (before, after, size) = (before.to_owned(), after.to_owned(), line.len());
    let frames = (0..events).step_by(burst as usize).map(move |first| {
        let mut frame = String::with_capacity(size * burst as usize);
        for n in first..events.min(first + burst) {
            frame.extend(
                [&before, &(start + (n + 1) * STRIDE).to_string(), &after].map(String::as_str),
            );
        }
        Ok(Frame::data(Bytes::from(frame)))
    });
    Ok(StreamBody::new(stream::iter(frames).chain(stream::pending())).boxed_unsync())
}
