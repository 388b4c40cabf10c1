//! The only ways into and out of a node's network. Each carries one address, over a Unix socket to
//! the `bridge` program inside.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::task::{JoinHandle, JoinSet};

use crate::endpoint::Endpoint;
use crate::process::Process;
use crate::transport::RUNTIME;

/// A loopback address on one side that leads to an address on the other. A connection that is
/// refused there is closed here. Dropping the tunnel closes all that it carries.
pub struct Tunnel {
    address: SocketAddr,
    listener: JoinHandle<()>,
    refusals: Arc<AtomicUsize>,
    _bridge: Option<Process>,
}

impl Tunnel {
    /// Leads from this machine's loopback to `target`, by way of the bridge at `socket`.
    pub(super) fn inward(socket: PathBuf, target: &str) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
        let (listener, line) = (listener.expect("listen on loopback"), format!("{target}\n"));
        let address = listener.local_addr().expect("a bound address");
        let refusals = Arc::new(AtomicUsize::new(0));
        let counter = refusals.clone();
        let listener = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut caller, _)) = listener.accept().await {
                let (socket, line, counter) = (socket.clone(), line.clone(), counter.clone());
                connections.spawn(async move {
                    caller.set_nodelay(true)?;
                    let mut bridge = UnixStream::connect(socket).await?;
                    bridge.write_all(line.as_bytes()).await?;
                    bridge
                        .read_u8()
                        .await
                        .inspect_err(|_| _ = counter.fetch_add(1, Ordering::Relaxed))?;
                    copy_bidirectional(&mut caller, &mut bridge).await
                });
                while connections.try_join_next().is_some() {}
            }
        });
        Self {
            address,
            listener,
            refusals,
            _bridge: None,
        }
    }

    /// Leads from a `bridge` that calls on a new `socket` to `address` on this machine.
    pub(super) fn outward(socket: &Path, address: SocketAddr, bridge: Process) -> Self {
        let listener = RUNTIME.block_on(async { UnixListener::bind(socket) });
        let listener = listener.expect("listen on a Unix socket");
        super::namespaces::hand_over(socket).expect("give a socket to the node");
        let listener = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut caller, _)) = listener.accept().await {
                connections.spawn(async move {
                    copy_bidirectional(&mut caller, &mut TcpStream::connect(address).await?).await
                });
                while connections.try_join_next().is_some() {}
            }
        });
        Self {
            address,
            listener,
            refusals: Arc::default(),
            _bridge: Some(bridge),
        }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// How many connections its target on the node has refused, or not accepted within 5 s.
    pub fn refusals(&self) -> usize {
        self.refusals.load(Ordering::Relaxed)
    }

    /// The HTTPS server at its end, whose certificate `ca` signed for 127.0.0.1.
    pub fn endpoint(&self, ca: String) -> Endpoint {
        let url = format!("https://{}", self.address);
        Endpoint { url, ca }
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.listener.abort();
    }
}
