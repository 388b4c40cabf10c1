//! Brings each connection to the active replica, with its TLS untouched.
//!
//! A standby greets the replica that it takes for active, and waits for a welcome before it takes
//! any byte from the client. So it can try again elsewhere, and since a greeted connection is never
//! passed on, there are no loops.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use corral_server::while_unauthenticated;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy};
use tokio::net::TcpStream;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::election::Role;
use super::holder::Holder;

/// Followed by the run of the replica that is meant. No TLS record starts with its first byte.
const GREETING: &[u8] = b"kube-corral relay 1\n";
const WELCOME: u8 = b'+';
const FIRST_BYTE_PATIENCE: Duration = Duration::from_secs(10);
const WELCOME_PATIENCE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(100);

/// Decides where each accepted connection is served.
#[derive(Clone)]
pub(super) struct Relay {
    pub(super) us: Holder,
    pub(super) role: watch::Receiver<Role>,
    pub(super) hurry: Arc<Notify>,
    /// How long a connection waits for an active replica.
    pub(super) patience: Duration,
}

enum Destination {
    Here,
    There(TcpStream, CancellationToken),
}

impl Relay {
    /// Gives the connection back if this replica is to serve it. Otherwise returns when it has ended.
    pub(super) async fn route(mut self, mut client: TcpStream) -> Option<TcpStream> {
        match while_unauthenticated(client.peer_addr().ok(), self.choose(&mut client)).await?? {
            Destination::Here => Some(client),
            Destination::There(active, deposed) => {
                deposed.run_until_cancelled(carry(client, active)).await;
                None
            }
        }
    }

    async fn choose(&mut self, client: &mut TcpStream) -> Option<Destination> {
        let mut first = [0];
        let peeked = timeout(FIRST_BYTE_PATIENCE, client.peek(&mut first)).await;
        peeked.ok()?.ok().filter(|count| *count > 0)?;
        if first[0] == GREETING[0] {
            let welcomed = timeout(FIRST_BYTE_PATIENCE, self.welcome(client)).await;
            return welcomed.ok()?.map(|()| Destination::Here);
        }
        let (patience, mut trouble) = (self.patience, None);
        let found = timeout(patience, self.find_active(&mut trouble)).await;
        if found.is_err() {
            let cause = trouble.as_deref().unwrap_or("no gateway holds the Lease");
            tracing::warn!("dropping a connection that waited {patience:?}: {cause}");
        }
        found.ok()
    }

    async fn welcome(&self, standby: &mut TcpStream) -> Option<()> {
        let expected = greeting(self.us);
        let mut heard = vec![0; expected.len()];
        standby.read_exact(&mut heard).await.ok()?;
        let Role::Active(term) = self.role.borrow().clone() else {
            return None;
        };
        if heard != expected || term.deadline.check().is_err() {
            return None;
        }
        standby.write_u8(WELCOME).await.ok()
    }

    async fn find_active(&mut self, trouble: &mut Option<String>) -> Destination {
        loop {
            let role = self.role.borrow_and_update().clone();
            match role {
                Role::Active(term) if term.deadline.check().is_ok() => return Destination::Here,
                Role::Standby(active, deposed) => tokio::select! {
                    greeted = greet(active) => match greeted {
                        Ok(socket) => return Destination::There(socket, deposed),
                        Err(error) => *trouble = Some(format!(
                            "the active replica is not at {} ({error}); check its --advertise, and that replicas may reach each other",
                            active.address
                        )),
                    },
                    Ok(()) = self.role.changed() => continue,
                },
                Role::Active(_) | Role::Waiting => {}
            }
            self.hurry.notify_one();
            tokio::select! {
                Ok(()) = self.role.changed() => {}
                () = tokio::time::sleep(RETRY) => {}
            }
        }
    }
}

/// Ends when the active replica closes its side, so that its limits on connections hold here too.
async fn carry(mut client: TcpStream, mut active: TcpStream) {
    let (mut from_client, mut to_client) = client.split();
    let (mut from_active, mut to_active) = active.split();
    let inward = async {
        _ = copy(&mut from_client, &mut to_active).await;
        _ = to_active.shutdown().await;
        std::future::pending().await
    };
    tokio::select! {
        () = inward => {}
        _ = copy(&mut from_active, &mut to_client) => {}
    }
}

fn greeting(to: Holder) -> Vec<u8> {
    [GREETING, &to.run.to_be_bytes()].concat()
}

async fn greet(active: Holder) -> io::Result<TcpStream> {
    let exchange = async {
        let mut socket = TcpStream::connect(active.address).await?;
        socket.set_nodelay(true)?;
        socket.write_all(&greeting(active)).await?;
        match socket.read_u8().await? {
            WELCOME => Ok(socket),
            _ => Err(io::Error::other("another program answered")),
        }
    };
    timeout(WELCOME_PATIENCE, exchange).await?
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;
    use tokio::sync::mpsc;

    use super::*;
    use crate::replicas::election::Leadership;

    const HELLO: &[u8] = b"\x16\x03\x01 and the rest";

    struct Replica {
        us: Holder,
        role: watch::Sender<Role>,
        /// What became of each connection.
        routed: mpsc::UnboundedReceiver<Option<TcpStream>>,
    }

    impl Replica {
        async fn start(patience: Duration) -> Self {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let address = listener.local_addr().unwrap();
            let us = Holder {
                address,
                run: address.port().into(),
            };
            let role = watch::Sender::new(Role::Waiting);
            let relay = Relay {
                us,
                role: role.subscribe(),
                hurry: Arc::default(),
                patience,
            };
            let (report, routed) = mpsc::unbounded_channel();
            tokio::spawn(async move {
                while let Ok((socket, _)) = listener.accept().await {
                    let (routing, report) = (relay.clone().route(socket), report.clone());
                    tokio::spawn(async move { report.send(routing.await) });
                }
            });
            Self { us, role, routed }
        }

        fn follow(&self, active: Holder) -> CancellationToken {
            let deposed = CancellationToken::new();
            self.role
                .send_replace(Role::Standby(active, deposed.clone()));
            deposed
        }

        async fn call(&self) -> TcpStream {
            let mut client = TcpStream::connect(self.us.address).await.unwrap();
            client.write_all(HELLO).await.unwrap();
            client
        }
    }

    #[tokio::test]
    async fn two_standbys_that_name_each_other_hold_a_connection_until_one_is_active() {
        let patience = Duration::from_secs(600);
        let (a, mut b) = (
            Replica::start(patience).await,
            Replica::start(patience).await,
        );
        let deposed = a.follow(b.us);
        b.follow(a.us);
        let mut client = a.call().await;
        assert!(b.routed.recv().await.unwrap().is_none());

        b.role.send_replace(Role::Active(Leadership::default()));
        let mut served = loop {
            if let Some(socket) = b.routed.recv().await.unwrap() {
                break socket;
            }
        };
        let mut heard = [0; HELLO.len()];
        served.read_exact(&mut heard).await.unwrap();
        assert_eq!(heard, HELLO);
        served.write_u8(7).await.unwrap();
        assert_eq!(client.read_u8().await.unwrap(), 7);

        deposed.cancel();
        assert!(client.read_u8().await.is_err());
    }

    #[tokio::test]
    async fn a_client_cannot_keep_a_relay_that_the_active_replica_has_closed() {
        let patience = Duration::from_secs(600);
        let (mut a, mut b) = (
            Replica::start(patience).await,
            Replica::start(patience).await,
        );
        b.role.send_replace(Role::Active(Leadership::default()));
        a.follow(b.us);
        let _client = a.call().await;
        let mut served = b.routed.recv().await.unwrap().unwrap();
        served.shutdown().await.unwrap();
        assert!(timeout(patience, a.routed.recv()).await.is_ok());
    }

    #[tokio::test]
    async fn a_later_process_at_the_active_ones_address_is_not_taken_for_it() {
        let patience = Duration::from_millis(300);
        let (a, mut b) = (
            Replica::start(patience).await,
            Replica::start(patience).await,
        );
        b.role.send_replace(Role::Active(Leadership::default()));
        a.follow(Holder { run: 0, ..b.us });
        assert!(a.call().await.read_u8().await.is_err());
        while let Ok(routed) = b.routed.try_recv() {
            assert!(routed.is_none());
        }
    }
}
