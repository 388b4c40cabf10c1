//! The tuned client: one warm HTTP/2 connection with large windows, on one thread, with no compression.

use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;
use corral_testkit::{Client, Credential, Endpoint};
use http::{Request, header};
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

/// rustls alone would read 4 KiB at a time. The proxy reads ahead too.
const READ_AHEAD: usize = 64 << 10;

pub(super) struct Connection {
    sender: SendRequest<Empty<Bytes>>,
    url: String,
    token: String,
    pub(super) runtime: Runtime,
}

impl Connection {
    /// To the server of `client`, with its token.
    pub(super) fn open(client: &Client) -> Result<Self> {
        let runtime = one_thread()?;
        let sender = runtime.block_on(async {
            let (sender, driver) = Builder::new(TokioExecutor::new())
                .initial_stream_window_size(4 << 20)
                .initial_connection_window_size(1 << 30)
                .handshake(TokioIo::new(dial(&client.endpoint).await?))
                .await?;
            tokio::spawn(driver);
            anyhow::Ok(sender)
        })?;
        let token = match &client.credential {
            Credential::Token(token) => token.clone(),
            Credential::None | Credential::Certificate(_) => String::new(),
        };
        Ok(Self {
            sender,
            url: client.endpoint.url.clone(),
            token,
            runtime,
        })
    }

    /// The body of a GET, in the chunks in which it came.
    pub(super) async fn get(&self, path: &str, accept: &str) -> Result<Vec<Bytes>> {
        let mut chunks = Vec::new();
        let keep = |chunk| {
            chunks.push(chunk);
            true
        };
        self.stream(path, accept, keep).await?;
        Ok(chunks)
    }

    /// Gives the chunks of a GET to `take`, for as long as it wants more.
    pub(super) async fn stream(
        &self,
        path: &str,
        accept: &str,
        mut take: impl FnMut(Bytes) -> bool,
    ) -> Result<()> {
        let request = Request::get(format!("{}{path}", self.url))
            .header(header::ACCEPT, accept)
            .header(header::AUTHORIZATION, format!("Bearer {}", self.token))
            .body(Empty::new())?;
        let response = self.sender.clone().send_request(request).await?;
        ensure!(response.status() == 200, "{path}: {}", response.status());
        let mut body = response.into_body();
        while let Some(frame) = body.frame().await {
            if !take(frame?.into_data().unwrap_or_default()) {
                break;
            }
        }
        Ok(())
    }
}

pub(super) fn one_thread() -> Result<Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?)
}

/// A TLS connection that is to speak HTTP/2.
pub(super) async fn dial(endpoint: &Endpoint) -> Result<TlsStream<BufReader<TcpStream>>> {
    let socket = TcpStream::connect(endpoint.address()).await?;
    socket.set_nodelay(true)?;
    let mut tls = endpoint.tls(&Credential::None);
    tls.alpn_protocols = vec![b"h2".to_vec()];
    let name = socket.peer_addr()?.ip().into();
    Ok(TlsConnector::from(Arc::new(tls))
        .connect(name, BufReader::with_capacity(READ_AHEAD, socket))
        .await?)
}
