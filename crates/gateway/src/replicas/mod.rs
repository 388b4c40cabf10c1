//! Several replicas, of which the one that holds a Lease serves, and the others relay to it.
//!
//! Two must never hand out versions at once, as neither could tell what the other's mean. Each
//! term starts with no memory, behind a fence. `docs/replicas.md` gives the reasons.

mod election;
mod holder;
mod lease;
mod observer;
mod relay;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use corral_api::Status;
use corral_server::next_connection;
use corral_upstream::{ApiError, Backoff, Client};
use prometheus_client::metrics::gauge::Gauge;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::election::{Election, Leadership, Role};
use self::holder::Holder;
use self::lease::Lease;
use self::relay::Relay;
use crate::deadline::LeaseDeadline;
use crate::session::LeaderSession;

/// Outlasts a takeover of the default Lease.
const LONGEST_HOLD: Duration = Duration::from_secs(25);

/// How a replica finds the others.
#[derive(Debug, Clone)]
pub struct Replication {
    /// The Lease's namespace.
    pub namespace: String,
    /// The Lease's name.
    pub name: String,
    /// Where the others reach this one.
    pub advertise: SocketAddr,
    /// For how many seconds a silent holder keeps the Lease.
    pub seconds: u32,
}

/// A replica that has read the Lease, and taken it if it was free.
pub(crate) struct Replica {
    election: Election,
    relay: Relay,
}

impl Replica {
    pub(crate) async fn join(client: Client, settings: Replication) -> Result<Self, ApiError> {
        let lease = Lease {
            client,
            namespace: settings.namespace,
            name: settings.name,
        };
        lease.check_rights().await?;
        let us = Holder {
            address: settings.advertise,
            run: fastrand::u64(..),
        };
        let mut election = Election::new(lease, us, settings.seconds);
        election.round().await?;
        let relay = Relay {
            us,
            role: election.role.subscribe(),
            hurry: Arc::default(),
            patience: LONGEST_HOLD,
        };
        Ok(Self { election, relay })
    }

    /// Serves or relays until `stop`. Then hands over, and gives connections `drain_timeout` to end.
    pub(crate) async fn serve(
        self,
        listener: TcpListener,
        begin: impl AsyncFn(LeaseDeadline) -> Result<LeaderSession, Status>,
        lease_held: &Gauge,
        drain_timeout: Duration,
        stop: impl Future<Output = ()>,
    ) {
        let (stopping, open) = (CancellationToken::new(), TaskTracker::new());
        let Self { election, relay } = self;
        // In a task of its own, so that a flood of connections does not hold up a renewal.
        let election = tokio::spawn(election.run(relay.hurry.clone(), stopping.clone()));
        let (here, connections) = mpsc::channel(1);
        let sessions = Sessions {
            role: relay.role.clone(),
            connections,
            open: open.clone(),
            lease_held,
        };
        let accepting = async {
            tokio::select! {
                () = stop => {}
                () = accept(listener, relay, here, &open) => {}
            }
            stopping.cancel();
        };
        tokio::join!(accepting, sessions.serve(begin));
        _ = election.await;
        open.close();
        _ = tokio::time::timeout(drain_timeout, open.wait()).await;
    }
}

async fn accept(
    listener: TcpListener,
    relay: Relay,
    here: mpsc::Sender<TcpStream>,
    open: &TaskTracker,
) {
    loop {
        let socket = next_connection(&listener).await;
        let (relay, here) = (relay.clone(), here.clone());
        open.spawn(async move {
            let patience = relay.patience;
            if let Some(socket) = relay.route(socket).await {
                _ = here.send_timeout(socket, patience).await;
            }
        });
    }
}

/// Begins a session each time that this replica becomes the leader, and ends it when that is over.
struct Sessions<'a> {
    role: watch::Receiver<Role>,
    connections: mpsc::Receiver<TcpStream>,
    open: TaskTracker,
    lease_held: &'a Gauge,
}

impl Sessions<'_> {
    /// Returns when the election has ended.
    async fn serve(mut self, begin: impl AsyncFn(LeaseDeadline) -> Result<LeaderSession, Status>) {
        while let Some(Leadership { deadline, over }) = self.next_leadership().await {
            let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
            let beginning = async {
                loop {
                    match begin(deadline.clone()).await {
                        Ok(term) => return term,
                        Err(status) => tracing::warn!("cannot start serving: {status}"),
                    }
                    backoff.pause().await;
                }
            };
            if let Some(term) = over.run_until_cancelled(beginning).await {
                self.lease_held.set(1);
                while let Some(Some(socket)) =
                    over.run_until_cancelled(self.connections.recv()).await
                {
                    term.serve(socket);
                }
                over.cancelled().await;
                self.lease_held.set(0);
                self.open.spawn(term.end());
            }
            while self.connections.try_recv().is_ok() {}
        }
    }

    async fn next_leadership(&mut self) -> Option<Leadership> {
        loop {
            if let Role::Active(leadership) = &*self.role.borrow_and_update() {
                return Some(leadership.clone());
            }
            self.role.changed().await.ok()?;
        }
    }
}
