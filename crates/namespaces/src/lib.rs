//! Keeps the scope current, on the process's own credentials.
//!
//! Tasks report on the namespaces file, the list of namespaces and single namespaces; one loop
//! turns their events into snapshots, and sends one only if it differs from the last. Plain names
//! under `--on-forbidden skip` cost no request. Who may read what is not decided here.

mod config_map;
mod deleted;
mod directory;
mod file;
mod log;
mod named;
mod store;

use std::{collections::BTreeSet, path::PathBuf, sync::Arc, time::Duration};

use corral_scope::{Policy, Snapshot};
use corral_upstream::{ApiError, Backoff, Client};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, timeout_at},
};

pub use self::config_map::ConfigMap;
pub use self::file::{FileError, read_namespaces_file};
use self::{
    deleted::DeletedFile,
    named::Followers,
    store::{Event, Store},
};

const QUEUE: usize = 1024;
/// After working out the scope, the tracker rests for so many times as long, up to a bound.
const REST_FACTOR: u32 = 50;
const LONGEST_REST: Duration = Duration::from_millis(250);
/// How often we ask for what we may not watch.
const POLL: Duration = Duration::from_secs(10);
/// How long the start waits to hear which of the named namespaces are deleted.
const START_PATIENCE: Duration = Duration::from_secs(5);

/// Pauses that grow while the server keeps failing, and never past the polling interval.
fn new_backoff() -> Backoff {
    Backoff::new(Duration::from_millis(250), POLL)
}

/// What to track.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// The scope flags.
    pub policy: Policy,
    /// A file whose entries join the policy's `namespaces`.
    pub namespaces_file: Option<PathBuf>,
    /// The ConfigMap from which that file is mounted.
    pub config_map: Option<ConfigMap>,
    /// An existing folder in which to remember deleted namespaces.
    pub state_dir: Option<PathBuf>,
    /// The namespaces that an earlier process served. They stay in the scope while a 403 hides them.
    pub served: BTreeSet<String>,
}

/// Why there is no scope.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The namespaces file cannot be used.
    #[error(transparent)]
    File(#[from] FileError),
    /// A glob or selector has nothing to choose from, and no namespace is named.
    #[error(
        "{0} needs a list of namespaces, and this identity may list neither namespaces nor OpenShift projects; name them with --namespaces or --namespaces-file, or grant list and watch on namespaces"
    )]
    NoCandidates(String),
    /// Every selected namespace is required, and it cannot be told which those are.
    #[error(
        "{0} needs a list of namespaces under --require-selected, and this identity may list neither namespaces nor OpenShift projects; grant list and watch on namespaces"
    )]
    NoSelection(String),
    /// The server failed to say which namespaces there are.
    #[error("cannot list namespaces: {0}")]
    ListFailed(ApiError),
    /// Whether the selector covers a named namespace cannot be told.
    #[error(
        "--namespace-selector needs the labels of namespace {0}: {1}; grant get and watch on namespaces with a Role in it, or take it out of the scope"
    )]
    NoLabels(String, ApiError),
}

/// The scope, from now until every receiver is dropped.
///
/// # Errors
/// If the first snapshot cannot be made whole.
pub async fn start(
    settings: Settings,
    own: Client,
) -> Result<watch::Receiver<Arc<Snapshot>>, Error> {
    let mut tracker = Tracker::new(settings, own)?;
    let deadline = Instant::now() + START_PATIENCE;
    let first = loop {
        // After a restart, the file may be a minute behind.
        if tracker.store.awaits_config_map() && timeout_at(deadline, tracker.listen()).await.is_ok()
        {
            continue;
        }
        tracker.adjust();
        match tracker.store.first_snapshot()? {
            None => tracker.listen().await,
            Some(snapshot) if !tracker.store.awaits_names() => break snapshot,
            // A namespace that has not answered counts as existing, which fails lists at worst.
            Some(snapshot) => match timeout_at(deadline, tracker.listen()).await {
                Ok(()) => {}
                Err(_) => break snapshot,
            },
        }
    };
    tracker.warn(None);
    log::change(None, &first);
    let (sender, receiver) = watch::channel(Arc::new(first));
    tokio::spawn(tracker.run(sender));
    Ok(receiver)
}

struct Tracker {
    client: Client,
    store: Store,
    deleted: DeletedFile,
    inbox: mpsc::Receiver<Event>,
    /// Given to the directory's task when the scope first depends on the cluster.
    directory_outbox: Option<mpsc::Sender<Event>>,
    directory_needed: watch::Sender<bool>,
    followers: Followers,
    tasks: JoinSet<()>,
    warned: BTreeSet<String>,
}

impl Tracker {
    fn new(settings: Settings, client: Client) -> Result<Self, FileError> {
        let (outbox, inbox) = mpsc::channel(QUEUE);
        let deleted = DeletedFile::open(settings.state_dir);
        let others = !settings.policy.namespaces.is_empty();
        let mut store = Store::new(settings.policy, deleted.names().clone(), settings.served);
        let mut tasks = JoinSet::new();
        if let Some(path) = settings.namespaces_file {
            let entries = read_namespaces_file(&path, others)?;
            store.handle(Event::File(entries.clone()));
            if let Some(map) = settings.config_map {
                store.await_config_map();
                tasks.spawn(config_map::follow(
                    client.clone(),
                    map,
                    path.clone(),
                    outbox.clone(),
                ));
            }
            // A pipe, as from `<(…)`, can be read only once.
            if path.is_file() {
                tasks.spawn(file::follow(path, entries, outbox.clone()));
            }
        }
        Ok(Self {
            followers: Followers::new(client.clone(), outbox.clone()),
            client,
            store,
            deleted,
            inbox,
            directory_outbox: Some(outbox),
            directory_needed: watch::Sender::new(false),
            tasks,
            warned: BTreeSet::new(),
        })
    }

    async fn run(mut self, scope: watch::Sender<Arc<Snapshot>>) {
        loop {
            tokio::select! {
                () = self.listen() => {}
                () = scope.closed() => return,
            }
            let began = Instant::now();
            self.adjust();
            let next = self.store.snapshot();
            self.warn(next.as_ref().err());
            let last = scope.borrow().clone();
            if let Ok(Some(next)) = next
                && next != *last
            {
                log::change(Some(&last), &next);
                scope.send_replace(Arc::new(next));
            }
            // Each pass goes over every namespace, and at the start each brings events. Letting that
            // gather keeps the work from growing with the square of their number.
            tokio::time::sleep((began.elapsed() * REST_FACTOR).min(LONGEST_REST)).await;
        }
    }

    /// Waits for events, and takes in all that there is.
    async fn listen(&mut self) {
        let mut batch = Vec::new();
        self.inbox.recv_many(&mut batch, QUEUE).await;
        for events in batch {
            self.store.handle(events);
        }
    }

    /// Starts and stops tasks to suit what is now known.
    fn adjust(&mut self) {
        self.store.settle();
        let store = &self.store;
        self.deleted.keep(store.leaving());
        self.directory_needed.send_replace(store.has_globs());
        if let Some(outbox) = self.directory_outbox.take_if(|_| store.asks()) {
            let needed = self.directory_needed.subscribe();
            self.tasks
                .spawn(directory::follow(self.client.clone(), outbox, needed));
        }
        self.followers
            .set(&store.to_follow(), |name| store.waits_on(name));
    }

    /// Logs each warning once for as long as it holds.
    fn warn(&mut self, error: Option<&Error>) {
        let warnings = match error {
            Some(error) => [format!("{error}; keeping the last good scope")].into(),
            None => self.store.warnings(),
        };
        for warning in warnings.difference(&self.warned) {
            tracing::warn!("{warning}");
        }
        self.warned = warnings;
    }
}
