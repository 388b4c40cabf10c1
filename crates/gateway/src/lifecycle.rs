//! A gateway's start and end. It accepts no connection before its index is whole.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use corral_api::{Query, Status};
use corral_proxy::{Health, Timing};
use corral_server::{bind, next_connection, serve_probes};
use corral_upstream::{ApiError, Client, JSON, Watcher};
use futures_util::future::{join_all, try_join_all};
use prometheus_client::metrics::gauge::Gauge;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::deadline::LeaseDeadline;
use crate::objects::Kind;
use crate::replicas::{Replica, Replication};
use crate::session::LeaderSession;
use crate::state::GatewayState;
use crate::{config::Config, follow::follow, trust::TrustError};

/// Why a gateway did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// A certificate or key cannot be used.
    #[error(transparent)]
    Trust(#[from] TrustError),
    /// An address cannot be listened on.
    #[error("cannot listen on {0}: {1}; choose another address")]
    Listen(SocketAddr, io::Error),
    /// Callers' impersonation would be mixed with ours.
    #[error("the gateway speaks as its callers, so it cannot impersonate; drop --as")]
    Impersonating,
    /// The gateway's own account lacks a right.
    #[error(
        "{0}; the gateway's account needs get, list and watch on Namespaces, Roles, ClusterRoles and their bindings"
    )]
    Forbidden(Status),
    /// The Lease cannot be read or written.
    #[error(
        "cannot use the Lease of --lease: {0}; its namespace must exist, and the gateway's account needs get and update on it, and create on leases there until it exists"
    )]
    Lease(ApiError),
    /// The server cannot say whose a token is.
    #[error("the server has no SelfSubjectReview; the gateway needs Kubernetes 1.28 or later")]
    TooOld,
    /// The server gave no usable answer.
    #[error("{0}; check the kubeconfig's server and credentials")]
    Unreachable(Status),
}

impl From<ApiError> for StartError {
    fn from(error: ApiError) -> Self {
        match error {
            ApiError::Forbidden(status) => Self::Forbidden(status),
            error => Self::Unreachable(error.into()),
        }
    }
}

/// What is fixed for a gateway's life.
#[derive(Debug, Clone)]
pub struct Options {
    /// Where to serve probes and metrics.
    pub health_listen: Option<SocketAddr>,
    /// How long things take.
    pub timing: Timing,
    /// Set if it is one of several replicas.
    pub replication: Option<Replication>,
}

/// A gateway that has its port and its index.
pub struct Gateway {
    state: Arc<GatewayState>,
    cluster: corral_upstream::Config,
    timing: Timing,
    replication: Option<Replication>,
    listener: TcpListener,
    health: Arc<Health>,
    config_rejected: Gauge,
    lease_held: Gauge,
    _probes: Option<AbortOnDropHandle<()>>,
    _following: AbortOnDropHandle<()>,
}

impl Gateway {
    /// Takes the ports, and reads the cluster's RBAC with the credentials of `cluster`.
    pub async fn start(
        cluster: corral_upstream::Config,
        config: Config,
        options: Options,
    ) -> Result<Self, StartError> {
        if cluster.impersonates() {
            return Err(StartError::Impersonating);
        }
        let taken = |at| move |cause| StartError::Listen(at, cause);
        let state = Arc::new(GatewayState::new(config.clone())?);
        let (listener, address) = bind(config.listen).map_err(taken(config.listen))?;
        let (config_rejected, lease_held) = Default::default();
        let health = Health::new(&[
            (
                "config_rejected",
                "1 while a gateway keeps an older configuration, because its files are at fault",
                &config_rejected,
            ),
            (
                "lease_held",
                "1 while this replica of a gateway holds the Lease and serves",
                &lease_held,
            ),
        ]);
        let probe = |at| serve_probes(at, health.clone()).map_err(taken(at));
        let probes = options.health_listen.map(probe).transpose()?;
        let (own, all) = (Client::own(&cluster), state.clone());
        match own.user().await {
            Err(ApiError::NotFound(_)) => return Err(StartError::TooOld),
            answer => answer.map_err(|error| StartError::Unreachable(error.into()))?,
        };
        let lists = Kind::ALL.map(async |kind| {
            let mut watcher = Watcher::new(&own, &kind.path(), Query::default(), JSON);
            state.apply(kind, watcher.next().await?);
            Ok::<_, ApiError>((kind, watcher))
        });
        let watchers = try_join_all(lists).await?.into_iter();
        state.announce();
        let following = tokio::spawn(async move {
            let follows = watchers.map(|(kind, watcher)| follow(&all, kind, watcher));
            tokio::join!(join_all(follows), all.publish());
        });
        tracing::info!("serving {} on https://{address}", cluster.server());
        Ok(Self {
            state,
            cluster,
            timing: options.timing,
            replication: options.replication,
            listener,
            health,
            config_rejected,
            lease_held,
            _probes: probes,
            _following: AbortOnDropHandle::new(following),
        })
    }

    /// The means to change it while it serves.
    pub fn controls(&self) -> Controls {
        Controls {
            state: self.state.clone(),
            config_rejected: self.config_rejected.clone(),
        }
    }

    /// Serves until `stop`, and then drains.
    pub async fn serve(self, stop: impl Future<Output = ()>) -> Result<(), StartError> {
        let begin = async |deadline| {
            let state = self.state.clone();
            LeaderSession::begin(&self.cluster, state, self.timing, &self.health, deadline).await
        };
        let stop = async {
            stop.await;
            tracing::info!("draining");
            self.health.set_ready(false);
        };
        if let Some(replication) = self.replication {
            let joining = Replica::join(Client::own(&self.cluster), replication);
            let replica = joining.await.map_err(StartError::Lease)?;
            self.health.set_ready(true);
            let drain_timeout = self.timing.drain_timeout;
            (replica.serve(self.listener, begin, &self.lease_held, drain_timeout, stop)).await;
            return Ok(());
        }
        let session = begin(LeaseDeadline::default())
            .await
            .map_err(ApiError::from)?;
        self.health.set_ready(true);
        let accepting = async {
            loop {
                session.serve(next_connection(&self.listener).await);
            }
        };
        tokio::select! {
            () = stop => {}
            () = accepting => {}
        }
        drop(self.listener);
        session.end().await;
        Ok(())
    }
}

/// Changes a gateway that serves.
pub struct Controls {
    state: Arc<GatewayState>,
    config_rejected: Gauge,
}

impl Controls {
    /// Takes all of `config` but its address, and reads the files that it names; or changes nothing.
    pub fn configure(&self, config: Config) -> Result<(), TrustError> {
        self.state.configure(config)
    }

    /// Shows in the metrics whether the configuration on disk was refused.
    pub fn set_rejected(&self, rejected: bool) {
        self.config_rejected.set(rejected.into());
    }
}
