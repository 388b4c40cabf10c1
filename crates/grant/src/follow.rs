//! `--watch`: a pass whenever the scope or one of the bindings changes, and every few minutes.
//!
//! The tracker follows the namespaces and their file. We take from it when to look and what
//! the file holds, and never which namespaces exist: it makes do where a list is refused.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use corral_namespaces as tracker;
use corral_scope::{OnForbidden, Policy, Snapshot};
use corral_server::serve_probes;
use corral_upstream::{ApiError, Backoff};
use tokio::{sync::watch::Receiver, time::sleep};

use crate::{Error, Outcome, Reconciler, journal::Journal, metrics::Metrics, survey};

/// The least time between passes, in which a burst of changes becomes one.
const PACE: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// How often we look when the bindings cannot be watched.
const POLL: Duration = Duration::from_secs(10);

impl Reconciler {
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
        let probe =
            |at| serve_probes(at, metrics.clone()).map_err(|cause| Error::Listen(at, cause));
        let _probes = health_listen.map(probe).transpose()?;
        let Some(scope) = (self.stop)
            .run_until_cancelled(self.track(policy, namespaces_file))
            .await
        else {
            return Ok(());
        };
        let (mut scope, mut journal) = (scope?, Journal::new());
        self.ensure_hold().await;
        let mut retry = Backoff::new(2 * PACE, LONGEST_RETRY);
        while !self.stop.is_cancelled() {
            let policy = scope.borrow_and_update().policy().clone();
            let result = self.pass(&policy).await;
            metrics.record(result.as_ref().ok());
            journal.note(&self.grant.name, &result);
            let outcome = result.ok();
            let failed = outcome.as_ref().is_none_or(|one| !one.failures.is_empty());
            if !failed {
                retry.reset();
            }
            let next = async {
                tokio::select! {
                    Ok(()) = scope.changed() => {}
                    () = self.await_drift(outcome.as_ref()) => {}
                    () = retry.pause(), if failed => {}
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
    ) -> Result<Receiver<Arc<Snapshot>>, Error> {
        // A missing right is a mistake to report at once, in our own words.
        if let Err(Error::List { what, cause }) = self.preview(&policy).await
            && matches!(cause, ApiError::Unauthorized(_) | ApiError::Forbidden(_))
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
            ..tracker::Settings::default()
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
