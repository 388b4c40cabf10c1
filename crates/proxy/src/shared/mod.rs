//! The proxy as the engine of a gateway: many callers, each with a scope of their own.

mod admission;
mod memory;
mod passage;
mod quota;
mod refusal;
mod tenure;

use std::sync::Arc;
use std::time::Duration;

use corral_api::{GroupResource, Revision, Status, User};
use corral_scope::{Portion, View};
use corral_upstream::{Anonymous, Client, Config};
use http::HeaderMap;
use rustls::pki_types::CertificateDer;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, watch};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::admission::SharedGate;
use self::memory::Memory;
pub(crate) use self::passage::Passage;
pub use self::quota::Limits;
use self::quota::Quotas;
pub(crate) use self::quota::{Counted, Share};
pub(crate) use self::refusal::soften;
pub use self::tenure::Tenure;
use crate::gate::Gate;
use crate::health::Health;
use crate::serve::Service;
use crate::view::{Scopes, Views};
use crate::{listener, revision};

const LENT_READS: usize = 8;

/// What a gateway knows: its configuration as it is now, and the cluster's bindings.
pub trait Directory: Send + Sync {
    /// The TLS settings for a new connection.
    fn tls(&self) -> TlsAcceptor;

    /// What one user may have open.
    fn limits(&self) -> Limits;

    /// The user whom a connection's `chain` proves, itself or through a header of a trusted ingress.
    /// That header is removed either way.
    fn vouch(
        &self,
        chain: &[CertificateDer<'static>],
        headers: &mut HeaderMap,
    ) -> Result<Option<User>, Status>;

    /// 503 if what it knows is too old to choose namespaces by.
    fn check(&self) -> Result<(), Status>;

    /// The view that the rules give `user` of `resource`; `None` if it passes through.
    fn view(&self, user: &User, resource: &GroupResource, namespaced: bool) -> Option<View>;

    /// What is in that view. `name` is that of the one object asked for, or empty.
    fn portion(&self, user: &User, resource: &GroupResource, view: &View, name: &str) -> Portion;

    /// Whether `user` is to get 404 for an object in `namespace`, which seems not to exist.
    fn admits_missing(&self, user: &User, namespace: &str) -> bool;

    /// Counts up whenever a portion may have changed.
    fn changes(&self) -> &watch::Sender<u64>;
}

/// How long things take.
#[derive(Debug, Clone, Copy)]
pub struct Timing {
    /// How long an event waits for earlier ones from other namespaces.
    pub order_window: Duration,
    /// How often the rights behind an open watch are checked.
    pub recheck_interval: Duration,
    /// How long requests may take to finish once serving ends.
    pub drain_timeout: Duration,
}

/// What the views of a gateway have in common.
pub(crate) struct Realm {
    pub(crate) directory: Arc<dyn Directory>,
    /// Speaks as the gateway itself.
    pub(crate) own: Client,
    /// No version from before this term is higher.
    pub(crate) began_at: Revision,
    pub(crate) tenure: Tenure,
    quotas: Quotas,
    list_memory: Memory,
    stream_memory: Memory,
    /// Held for each read with `own` for a caller: the index and the Lease need that account too.
    pub(crate) lending: Semaphore,
}

/// A span of serving, which starts with no memory and refuses every version from before it.
pub struct Term {
    service: Arc<Service>,
    directory: Arc<dyn Directory>,
    connections: TaskTracker,
    drain_timeout: Duration,
}

impl Term {
    /// Reads the store's revision with the credentials of `config`, which are the gateway's own.
    pub async fn begin(
        config: &Config,
        directory: Arc<dyn Directory>,
        timing: Timing,
        health: &Health,
        tenure: Tenure,
    ) -> Result<Self, Status> {
        let own = Client::own(config);
        let realm = Arc::new(Realm {
            began_at: revision::of_namespaces(&own).await?,
            directory: directory.clone(),
            own,
            tenure,
            quotas: Quotas::default(),
            list_memory: Memory::of_lists(),
            stream_memory: Memory::of_streams(),
            lending: Semaphore::new(LENT_READS),
        });
        let (metrics, drain) = (health.metrics.clone(), CancellationToken::new());
        let scopes = Scopes::Ruled(realm.clone());
        let service = Service {
            gate: Gate::Shared(SharedGate::new(Anonymous::new(config), realm)),
            views: Views::new(scopes, true, timing, metrics.clone(), drain.clone()),
            recorder: None,
            metrics,
            drain,
        };
        Ok(Self {
            service: service.into(),
            directory,
            connections: TaskTracker::new(),
            drain_timeout: timing.drain_timeout,
        })
    }

    /// Serves one connection, in a task of its own.
    pub fn serve(&self, socket: TcpStream) {
        let (service, all) = (self.service.clone(), self.connections.clone());
        (self.connections).spawn(listener::converse(
            socket,
            self.directory.tls(),
            service,
            all,
        ));
    }

    /// Ends watches, and waits for other requests to finish.
    pub async fn end(self) {
        listener::drain(&self.service.drain, &self.connections, self.drain_timeout).await;
    }
}
