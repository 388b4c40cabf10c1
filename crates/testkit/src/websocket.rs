//! A watch over WebSocket, as fabric8 opens them.

use std::net::TcpStream;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rustls::pki_types::ServerName;
use rustls::{ClientConnection, StreamOwned};
use tokio_tungstenite::tungstenite::{self, ClientRequestBuilder, Message, WebSocket};

use crate::client::Client;
use crate::endpoint::Credential;
use crate::wait::PATIENCE;

/// An open WebSocket.
pub struct Socket(WebSocket<StreamOwned<ClientConnection, TcpStream>>);

impl Client {
    /// Opens a WebSocket to `path`.
    #[track_caller]
    pub fn websocket(&self, path: &str, accept: &str) -> Socket {
        self.upgrade(path, |request, token| {
            let request = request.with_header("accept", accept);
            match token {
                Some(token) => request.with_header("authorization", format!("Bearer {token}")),
                None => request,
            }
        })
    }

    /// The same, with the token in a subprotocol, since a browser cannot set headers.
    #[track_caller]
    pub fn browser_websocket(&self, path: &str) -> Socket {
        self.upgrade(path, |request, token| {
            let token = BASE64_URL_SAFE_NO_PAD.encode(token.expect("a token"));
            let bearer = format!("base64url.bearer.authorization.k8s.io.{token}");
            request
                .with_sub_protocol(bearer)
                .with_sub_protocol("binary.k8s.io")
        })
    }

    #[track_caller]
    fn upgrade(
        &self,
        path: &str,
        dress: impl Fn(ClientRequestBuilder, Option<&str>) -> ClientRequestBuilder,
    ) -> Socket {
        let address = self.endpoint.address();
        let tcp = TcpStream::connect(address).expect("connect");
        tcp.set_read_timeout(Some(PATIENCE)).expect("set a timeout");
        let name = ServerName::from(tcp.peer_addr().expect("a peer").ip());
        let tls = ClientConnection::new(Arc::new(self.endpoint.tls(&self.credential)), name);
        let uri = format!("wss://{address}{path}")
            .parse()
            .expect("a valid address");
        let request = ClientRequestBuilder::new(uri).with_header("origin", &self.endpoint.url);
        let request = match &self.credential {
            Credential::Token(token) => dress(request, Some(token)),
            Credential::None | Credential::Certificate(_) => dress(request, None),
        };
        let stream = StreamOwned::new(tls.expect("TLS settings"), tcp);
        Socket(
            tungstenite::client(request, stream)
                .expect("a WebSocket handshake")
                .0,
        )
    }
}

impl Socket {
    /// The next message with data, and whether it was binary rather than text.
    #[track_caller]
    pub fn message(&mut self) -> (Vec<u8>, bool) {
        loop {
            match self.0.read().expect("a WebSocket message") {
                Message::Text(text) => return (text.as_bytes().to_vec(), false),
                Message::Binary(bytes) => return (bytes.to_vec(), true),
                _ => {}
            }
        }
    }
}
