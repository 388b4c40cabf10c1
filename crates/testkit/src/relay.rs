//! A TCP relay that stands for the network, or for a load balancer with no health checks. It reads
//! none of what it carries.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use crate::endpoint::Endpoint;
use crate::transport::RUNTIME;

/// A running relay. Dropping it closes all that it carries.
pub struct Relay {
    address: SocketAddr,
    state: Arc<watch::Sender<State>>,
    listener: JoinHandle<()>,
}

/// Connections are numbered from 0, as they come.
#[derive(Default)]
struct State {
    targets: Vec<String>,
    accepted: usize,
    reset_below: usize,
    silent_below: usize,
    paused: bool,
}

impl Relay {
    /// A relay that gives each connection to the next of `targets` that takes it.
    pub fn start(targets: &[&str]) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
        let listener = listener.expect("listen on loopback");
        let state = Arc::new(watch::Sender::default());
        let relay = Self {
            address: listener.local_addr().expect("a bound address"),
            listener: RUNTIME.spawn(accept(listener, state.clone())),
            state,
        };
        relay.retarget(targets);
        relay
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// `server`, as it is reached through this relay.
    pub fn before(&self, server: &Endpoint) -> Endpoint {
        Endpoint {
            url: format!("https://{}", self.address),
            ca: server.ca.clone(),
        }
    }

    /// Chooses where new connections go.
    pub fn retarget(&self, targets: &[&str]) {
        let targets = targets.iter().map(ToString::to_string).collect();
        self.state.send_modify(|state| state.targets = targets);
    }

    /// Ends every open connection with a TCP reset.
    pub fn reset(&self) {
        self.state
            .send_modify(|state| state.reset_below = state.accepted);
    }

    /// Every open connection stays open, and never carries anything again. New ones work.
    pub fn silence(&self) {
        self.state
            .send_modify(|state| state.silent_below = state.accepted);
    }

    /// Holds back all bytes, or lets them go on.
    pub fn set_paused(&self, paused: bool) {
        self.state.send_modify(|state| state.paused = paused);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

async fn accept(listener: TcpListener, state: Arc<watch::Sender<State>>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        let number = state.borrow().accepted;
        state.send_modify(|state| state.accepted += 1);
        connections.spawn(carry(client, number, state.subscribe()));
        while connections.try_join_next().is_some() {}
    }
}

async fn carry(mut client: TcpStream, number: usize, mut state: watch::Receiver<State>) {
    let targets = state.borrow().targets.clone();
    let Some(mut server) = dial(&targets, number).await else {
        return;
    };
    _ = (client.set_nodelay(true), server.set_nodelay(true));
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let up = copy(from_client, to_server, number, state.clone());
    let down = copy(from_server, to_client, number, state.clone());
    let was_reset = tokio::select! {
        _ = up => false,
        _ = down => false,
        _ = state.wait_for(|state| number < state.reset_below) => true,
    };
    if was_reset {
        _ = (client.set_zero_linger(), server.set_zero_linger());
    }
}

async fn dial(targets: &[String], turn: usize) -> Option<TcpStream> {
    for step in 0..targets.len() {
        if let Ok(server) = TcpStream::connect(&targets[(turn + step) % targets.len()]).await {
            return Some(server);
        }
    }
    None
}

/// A close is held back as bytes are.
async fn copy(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    number: usize,
    mut state: watch::Receiver<State>,
) -> Option<()> {
    let mut buffer = vec![0; 32 << 10];
    let flowing = |state: &State| !state.paused && number >= state.silent_below;
    loop {
        let length = from.read(&mut buffer).await.ok();
        state.wait_for(flowing).await.ok()?;
        let length = length.filter(|length| *length > 0)?;
        to.write_all(&buffer[..length]).await.ok()?;
    }
}
