//! A gateway's start and end. It accepts no connection before its index is whole.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use corral_api::Status;
use corral_proxy::shared::{Tenure, Term, Timing};
use corral_proxy::{Health, bind, next_connection, serve_probes};
use corral_upstream::Client;
use futures_util::future::{join_all, try_join_all};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::directory::Knowledge;
use crate::objects::Kind;
use crate::replicas::{Replica, Replication};
use crate::{Config, TrustError, follow};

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
    Lease(Status),
    /// The server cannot say whose a token is.
    #[error("the server has no SelfSubjectReview; the gateway needs Kubernetes 1.28 or later")]
    TooOld,
    /// The server gave no usable answer.
    #[error("{0}; check the kubeconfig's server and credentials")]
    Unreachable(Status),
}

impl From<Status> for StartError {
    fn from(status: Status) -> Self {
        match status.code {
            403 => Self::Forbidden(status),
            _ => Self::Unreachable(status),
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
    knowledge: Arc<Knowledge>,
    cluster: corral_upstream::Config,
    timing: Timing,
    replication: Option<Replication>,
    listener: TcpListener,
    health: Arc<Health>,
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
        let knowledge = Arc::new(Knowledge::new(config.clone())?);
        let (listener, address) = bind(config.listen).map_err(taken(config.listen))?;
        let health = Arc::new(Health::default());
        let probe = |at| serve_probes(at, health.clone()).map_err(taken(at));
        let probes = options.health_listen.map(probe).transpose()?;
        let (own, all) = (Client::own(&cluster), knowledge.clone());
        match own.user().await {
            Err(status) if status.code == 404 => return Err(StartError::TooOld),
            answer => answer.map_err(StartError::Unreachable)?,
        };
        let versions = try_join_all(Kind::ALL.map(|kind| follow::list(&own, &all, kind))).await?;
        knowledge.announce();
        let following = tokio::spawn(async move {
            let kinds = Kind::ALL.into_iter().zip(versions);
            let follows = kinds.map(|(kind, version)| follow::follow(&own, &all, kind, version));
            tokio::join!(join_all(follows), all.publish());
        });
        tracing::info!("serving {} on https://{address}", cluster.server());
        Ok(Self {
            knowledge,
            cluster,
            timing: options.timing,
            replication: options.replication,
            listener,
            health,
            _probes: probes,
            _following: AbortOnDropHandle::new(following),
        })
    }

    /// The means to change it while it serves.
    pub fn controls(&self) -> Controls {
        Controls {
            knowledge: self.knowledge.clone(),
            health: self.health.clone(),
        }
    }

    /// Serves until `stop`, and then drains.
    pub async fn serve(self, stop: impl Future<Output = ()>) -> Result<(), StartError> {
        let begin = async |tenure| {
            let knowledge = self.knowledge.clone();
            Term::begin(&self.cluster, knowledge, self.timing, &self.health, tenure).await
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
            (replica.serve(self.listener, begin, &self.health, drain_timeout, stop)).await;
            return Ok(());
        }
        let term = begin(Tenure::default()).await?;
        self.health.set_ready(true);
        let accepting = async {
            loop {
                term.serve(next_connection(&self.listener).await);
            }
        };
        tokio::select! {
            () = stop => {}
            () = accepting => {}
        }
        drop(self.listener);
        term.end().await;
        Ok(())
    }
}

/// Changes a gateway that serves.
pub struct Controls {
    knowledge: Arc<Knowledge>,
    health: Arc<Health>,
}

impl Controls {
    /// Takes all of `config` but its address, and reads the files that it names; or changes nothing.
    pub fn configure(&self, config: Config) -> Result<(), TrustError> {
        self.knowledge.configure(config)
    }

    /// Shows in the metrics whether the configuration on disk was refused.
    pub fn set_rejected(&self, rejected: bool) {
        self.health.set_config_rejected(rejected);
    }
}
