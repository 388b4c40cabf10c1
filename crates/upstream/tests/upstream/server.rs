//! A TLS server whose certificate is its own authority, and whose answers a test scripts.

use std::convert::Infallible;
use std::future::{poll_fn, ready};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use corral_upstream::{Body, BoxError, Client, Config, Options, crypto_provider, full};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

type Script = Arc<dyn Fn(&Request<Incoming>) -> Response<Body> + Send + Sync>;

#[derive(Clone, Copy)]
pub(crate) enum Speaks {
    Http1,
    Http2 { streams: u32 },
}

pub(crate) const HTTP2: Speaks = Speaks::Http2 { streams: 250 };

pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    pub(crate) tls: TlsAcceptor,
    connections: Arc<AtomicUsize>,
    dir: tempfile::TempDir,
}

impl Server {
    /// A request for `/goaway` makes its connection shut down gracefully.
    pub(crate) async fn start(
        speaks: Speaks,
        script: impl Fn(&Request<Incoming>) -> Response<Body> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (tls, pem) = identity(speaks);
        let server = Self {
            address: listener.local_addr().unwrap(),
            tls: tls.clone(),
            connections: Arc::default(),
            dir: tempfile::tempdir().unwrap(),
        };
        server.write("ca.crt", &pem);
        let (script, connections): (Script, _) = (Arc::new(script), server.connections.clone());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                connections.fetch_add(1, SeqCst);
                if let Ok(stream) = tls.accept(socket).await {
                    serve(stream, speaks, script.clone());
                }
            }
        });
        server
    }

    pub(crate) fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    /// A configuration for this server, with `cluster` laid over its fields.
    pub(crate) fn config(&self, cluster: Value, user: Value) -> Config {
        let mut fields = json!({"server": format!("https://{}", self.address), "certificate-authority": "ca.crt"});
        (fields.as_object_mut().unwrap()).extend(cluster.as_object().unwrap().clone());
        let file = json!({
            "current-context": "x",
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": fields}],
            "users": [{"name": "u", "user": user}],
        });
        self.write("config", &file.to_string());
        self.reload()
    }

    pub(crate) fn reload(&self) -> Config {
        let kubeconfig = Some(self.path("config"));
        Config::load(&Options {
            kubeconfig,
            ..Options::default()
        })
        .unwrap()
    }

    pub(crate) fn client(&self, user: Value) -> Client {
        Client::own(&self.config(json!({}), user))
    }
}

fn identity(speaks: Speaks) -> (TlsAcceptor, String) {
    let key = KeyPair::generate().unwrap();
    let mut params = CertificateParams::new(["127.0.0.1".into(), "api.test".into()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let certificate = params.self_signed(&key).unwrap();
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let mut config = rustls::ServerConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], key)
        .unwrap();
    if let Speaks::Http2 { .. } = speaks {
        config.alpn_protocols = vec![b"h2".to_vec()];
    }
    (Arc::new(config).into(), certificate.pem())
}

fn serve(stream: TlsStream<TcpStream>, speaks: Speaks, script: Script) {
    let (leave, mut told) = tokio::sync::mpsc::unbounded_channel();
    let handler = service_fn(move |request: Request<Incoming>| {
        if request.uri().path() == "/goaway" {
            leave.send(()).unwrap();
        }
        ready(Ok::<_, Infallible>(script(&request)))
    });
    let mut builder = Builder::new(TokioExecutor::new());
    if let Speaks::Http2 { streams } = speaks {
        builder.http2().max_concurrent_streams(streams);
    }
    let mut connection = Box::pin(
        builder
            .serve_connection(TokioIo::new(stream), handler)
            .into_owned(),
    );
    tokio::spawn(poll_fn(move |cx| {
        if told.poll_recv(cx) == Poll::Ready(Some(())) {
            connection.as_mut().graceful_shutdown();
        }
        connection.as_mut().poll(cx).map(drop)
    }));
}

pub(crate) fn reply(code: u16, body: impl Into<Bytes>) -> Response<Body> {
    Response::builder()
        .status(code)
        .body(full(body.into()))
        .unwrap()
}

/// An answer that sends `bytes` and then stays open, as a watch does.
pub(crate) fn endless(bytes: impl Into<Bytes>) -> Response<Body> {
    Response::new(Endless(Some(bytes.into())).boxed())
}

struct Endless(Option<Bytes>);

impl http_body::Body for Endless {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        (self.0.take()).map_or(Poll::Pending, |bytes| Some(Ok(Frame::data(bytes))).into())
    }
}

pub(crate) fn header<B>(request: &Request<B>, name: &str) -> String {
    let value = request.headers().get(name);
    value.map_or("", |value| value.to_str().unwrap()).to_owned()
}

/// The body of a GET.
pub(crate) async fn text(client: &Client, path: &str) -> String {
    let response = in_time(client.read(path, "*/*", true)).await.unwrap();
    String::from_utf8(response.into_body().into()).unwrap()
}

pub(crate) async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), work)
        .await
        .unwrap()
}
