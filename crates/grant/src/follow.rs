//! `--watch`: a pass whenever the scope or one of the bindings changes, and every few minutes.
//!
//! The proxy's tracker follows the namespaces and their file. We take from it when to look and what
//! the file holds, and never which namespaces exist: it makes do where a list is refused.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use corral_proxy::{serve_probes, tracker};
use corral_scope::{OnForbidden, Policy};
use tokio::{
    net::TcpListener,
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{Error, Keeper, Outcome, metrics::Metrics, survey};

/// The least time between passes, in which a burst of changes becomes one.
const PACE: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// How often we look when the bindings cannot be watched.
const POLL: Duration = Duration::from_secs(10);
/// This many writes to one binding within the window mean that something undoes them.
const CONTESTED: u32 = 8;
const CONTEST_WINDOW: Duration = Duration::from_secs(60);

impl Keeper {
    /// Keeps the cluster in agreement with the scope until told to stop.
    ///
    /// # Errors
    /// Only at the start: if the scope cannot be read, or we lack the right to list.
    pub async fn follow(
        &self,
        policy: Policy,
        namespaces_file: Option<PathBuf>,
        health_listen: Option<SocketAddr>,
    ) -> Result<(), Error> {
        let metrics = Arc::new(Metrics::default());
        let _probes = match health_listen {
            Some(address) => Some(listen(address, metrics.clone()).await?),
            None => None,
        };
        let Some(scope) = (self.stop)
            .run_until_cancelled(self.track(policy, namespaces_file))
            .await
        else {
            return Ok(());
        };
        let (mut scope, mut journal, mut retry) = (scope?, Journal::new(), PACE);
        while !self.stop.is_cancelled() {
            let policy = scope.borrow_and_update().policy().clone();
            let result = self.pass(&policy).await;
            metrics.record(result.as_ref().ok());
            journal.note(&self.grant.name, &result);
            let outcome = result.ok();
            let failed = outcome.as_ref().is_none_or(|one| !one.failures.is_empty());
            retry = if failed {
                LONGEST_RETRY.min(retry * 2)
            } else {
                PACE
            };
            let next = async {
                tokio::select! {
                    Ok(()) = scope.changed() => {}
                    () = self.await_drift(outcome.as_ref()) => {}
                    () = sleep(retry), if failed => {}
                }
            };
            let paced = async { tokio::join!(next, sleep(PACE)) };
            self.stop.run_until_cancelled(paced).await;
        }
        tracing::info!("stopped; the bindings stay");
        Ok(())
    }

    async fn track(
        &self,
        policy: Policy,
        namespaces_file: Option<PathBuf>,
    ) -> Result<tokio::sync::watch::Receiver<Arc<corral_scope::Snapshot>>, Error> {
        // A missing right is a mistake to report at once, in our own words.
        if let Err(Error::List { what, cause }) = self.preview(&policy).await
            && matches!(cause.code, 401 | 403)
        {
            return Err(Error::List { what, cause });
        }
        let settings = tracker::Settings {
            policy: Policy {
                // Only so does the tracker notice when a namespace given by name comes or goes.
                on_forbidden: OnForbidden::Fail,
                ..policy
            },
            namespaces_file,
            state_dir: None,
        };
        Ok(tracker::start(settings, self.client.clone()).await?)
    }

    /// Our own writes count too, so each pass that wrote is checked by another.
    async fn await_drift(&self, outcome: Option<&Outcome>) {
        let Some(outcome) = outcome else {
            return std::future::pending().await;
        };
        if let Err(status) = survey::await_change(&self.client, &self.grant, &outcome.version).await
        {
            tracing::warn!("cannot watch rolebindings, so looking again in {POLL:?}: {status}");
            sleep(POLL).await;
        }
    }
}

async fn listen(
    address: SocketAddr,
    metrics: Arc<Metrics>,
) -> Result<AbortOnDropHandle<()>, Error> {
    let failed = |cause| Error::Listen(address, cause);
    let listener = TcpListener::bind(address).await.map_err(failed)?;
    let bound = listener.local_addr().map_err(failed)?;
    tracing::info!("probes and metrics are on http://{bound}");
    Ok(AbortOnDropHandle::new(tokio::spawn(serve_probes(
        listener, metrics,
    ))))
}

/// Logs each change, and each complaint once for as long as it holds.
struct Journal {
    complaints: BTreeSet<String>,
    writes: BTreeMap<String, u32>,
    since: Instant,
}

impl Journal {
    fn new() -> Self {
        Self {
            complaints: BTreeSet::new(),
            writes: BTreeMap::new(),
            since: Instant::now(),
        }
    }

    fn note(&mut self, name: &str, result: &Result<Outcome, Error>) {
        let complaints = match result {
            Err(Error::Stopped) => return,
            Err(error) => [error.to_string()].into(),
            Ok(outcome) => {
                self.note_changes(name, outcome);
                let all = outcome.warnings.iter().chain(&outcome.failures);
                all.cloned().collect::<BTreeSet<_>>()
            }
        };
        for complaint in complaints.difference(&self.complaints) {
            tracing::warn!("{complaint}");
        }
        self.complaints = complaints;
    }

    fn note_changes(&mut self, name: &str, outcome: &Outcome) {
        if self.since.elapsed() > CONTEST_WINDOW {
            (self.writes, self.since) = (BTreeMap::new(), Instant::now());
        }
        for change in &outcome.changes {
            let namespace = &change.namespace;
            tracing::info!("{} {namespace}/{name}", change.action.done());
            let count = self.writes.entry(namespace.clone()).or_default();
            *count += 1;
            if *count == CONTESTED {
                tracing::warn!(
                    "something keeps changing {namespace}/{name} back; if it is another grant, give each its own --name"
                );
            }
        }
    }
}
