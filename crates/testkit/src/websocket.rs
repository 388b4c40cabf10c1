//! A watch over WebSocket, as fabric8 opens them.

use std::net::TcpStream;
use std::sync::Arc;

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
        let address = self.endpoint.address();
        let tcp = TcpStream::connect(address).expect("connect");
        tcp.set_read_timeout(Some(PATIENCE)).expect("set a timeout");
        let name = ServerName::from(tcp.peer_addr().expect("a peer").ip());
        let tls = ClientConnection::new(Arc::new(self.endpoint.tls(&self.credential)), name);
        let uri = format!("wss://{address}{path}")
            .parse()
            .expect("a valid address");
        let mut request = ClientRequestBuilder::new(uri)
            .with_header("origin", &self.endpoint.url)
            .with_header("accept", accept);
        if let Credential::Token(token) = &self.credential {
            request = request.with_header("authorization", format!("Bearer {token}"));
        }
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
