//! The derived CRDs that all callers share, brought up to date by whichever of them asks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use corral_api::{Revision, Status};
use corral_scope::derived::{Definition, Journal};
use corral_upstream::Client;
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep, timeout};

use super::discovery::DefinitionReader;
use crate::revision;

/// OpenAPI follows discovery by about a second. We wait this often, this long, for a new schema.
const SCHEMA_WAITS: u32 = 6;
const SCHEMA_WAIT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Crds {
    state: Mutex<State>,
    /// Wakes every watch when any request finds a change.
    changed: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    reader: DefinitionReader,
    /// The journal, and when the reading that it reflects began.
    latest: Option<(Arc<Journal>, Instant)>,
}

impl Crds {
    /// The journal, as of no more than `max_age` before this call.
    pub(super) async fn read(
        &self,
        client: &Client,
        namespaces: &[String],
        max_age: Duration,
    ) -> Result<Arc<Journal>, Status> {
        let asked = Instant::now();
        let mut state = self.state.lock().await;
        let known = match &state.latest {
            Some((journal, began)) if *began + max_age >= asked => return Ok(journal.clone()),
            latest => latest.as_ref().map(|(journal, _)| journal.clone()),
        };
        let began = Instant::now();
        let definitions = settled(&mut state.reader, client, known.as_deref()).await?;
        let journal = match known {
            Some(journal) if journal.differences(&definitions).is_empty() => journal,
            Some(mut journal) => {
                let store = revision::current(client, namespaces).await?;
                Arc::make_mut(&mut journal).record(definitions, store);
                self.changed.send_replace(());
                journal
            }
            None => {
                let store = revision::current(client, namespaces).await?;
                Arc::new(Journal::new(definitions, store.unwrap_or_else(from_clock)))
            }
        };
        state.latest = Some((journal.clone(), began));
        Ok(journal)
    }

    pub(super) fn feed(
        self: &Arc<Self>,
        client: Client,
        namespaces: Vec<String>,
        interval: Duration,
    ) -> Feed {
        let mut changed = self.changed.subscribe();
        // Something may have changed since the caller read the journal.
        changed.mark_changed();
        Feed {
            crds: self.clone(),
            changed,
            client,
            namespaces,
            interval,
        }
    }
}

/// The definitions, once each new one has its schema or the wait for it is over.
async fn settled(
    reader: &mut DefinitionReader,
    client: &Client,
    known: Option<&Journal>,
) -> Result<BTreeMap<String, Definition>, Status> {
    let is_new = |name: &str| known.is_none_or(|journal| journal.get(name).is_none());
    for _ in 0..SCHEMA_WAITS {
        let definitions = reader.take(client).await?;
        if definitions
            .iter()
            .all(|(name, one)| one.has_schemas() || !is_new(name))
        {
            return Ok(definitions);
        }
        sleep(SCHEMA_WAIT).await;
    }
    reader.take(client).await
}

/// For a caller who can list nothing: a number that is still greater after a restart.
fn from_clock() -> Revision {
    Revision(jiff::Timestamp::now().as_millisecond().unsigned_abs())
}

/// One watch's share in the polling. However many there are, the cluster is read about as often.
pub(super) struct Feed {
    crds: Arc<Crds>,
    changed: watch::Receiver<()>,
    client: Client,
    namespaces: Vec<String>,
    interval: Duration,
}

impl Feed {
    /// The journal, once it has changed or a poll is due. `None` if the cluster cannot be read.
    pub(super) async fn next(&mut self) -> Option<Arc<Journal>> {
        let _ = timeout(self.interval, self.changed.changed()).await;
        let read = self
            .crds
            .read(&self.client, &self.namespaces, self.interval / 2);
        let report = |failure: &Status| tracing::warn!("ending a watch of derived CRDs: {failure}");
        read.await.inspect_err(report).ok()
    }
}
