//! Keeps the scope current, on the proxy's own credentials.
//!
//! Tasks report on the namespaces file, the list of namespaces and single namespaces; one loop
//! turns their news into snapshots, and sends one only if it differs from the last. Plain names
//! under `--on-forbidden skip` cost no request. Who may read what is not decided here.

mod directory;
mod file;
mod knowledge;
mod log;
mod memory;
mod metadata;
mod named;

use std::{collections::BTreeSet, path::PathBuf, sync::Arc, time::Duration};

use corral_api::Status;
use corral_scope::{Policy, Snapshot};
use corral_upstream::{Backoff, Client};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};

pub use self::file::{FileError, read_namespaces_file};
use self::{
    knowledge::{Knowledge, News},
    memory::Memory,
    named::Followers,
};

const QUEUE: usize = 1024;
/// After working out the scope, the tracker rests for so many times as long, up to a bound.
const REST_FACTOR: u32 = 50;
const LONGEST_REST: Duration = Duration::from_millis(250);
/// How often we ask for what we may not watch.
const POLL: Duration = Duration::from_secs(10);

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
    /// An existing folder in which to remember deleted namespaces.
    pub state_dir: Option<PathBuf>,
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
    /// The server failed to say which namespaces there are.
    #[error("cannot list namespaces: {0}")]
    Unanswered(Status),
    /// Whether the selector covers a named namespace cannot be told.
    #[error(
        "--namespace-selector needs the labels of namespace {0}: {1}; grant get and watch on namespaces with a Role in it, or take it out of the scope"
    )]
    NoLabels(String, Status),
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
    let first = loop {
        tracker.adjust();
        if let Some(snapshot) = tracker.knowledge.first_snapshot()? {
            break snapshot;
        }
        tracker.listen().await;
    };
    tracker.warn(None);
    log::change(None, &first);
    let (sender, receiver) = watch::channel(Arc::new(first));
    tokio::spawn(tracker.run(sender));
    Ok(receiver)
}

struct Tracker {
    client: Client,
    knowledge: Knowledge,
    memory: Memory,
    inbox: mpsc::Receiver<News>,
    /// Given to the directory's task when the scope first depends on the cluster.
    directory_outbox: Option<mpsc::Sender<News>>,
    directory_needed: watch::Sender<bool>,
    followers: Followers,
    tasks: JoinSet<()>,
    warned: BTreeSet<String>,
}

impl Tracker {
    fn new(settings: Settings, client: Client) -> Result<Self, FileError> {
        let (outbox, inbox) = mpsc::channel(QUEUE);
        let memory = Memory::open(settings.state_dir);
        let others = !settings.policy.namespaces.is_empty();
        let mut knowledge = Knowledge::new(settings.policy, memory.names().clone());
        let mut tasks = JoinSet::new();
        if let Some(path) = settings.namespaces_file {
            let entries = read_namespaces_file(&path, others)?;
            knowledge.hear(News::File(entries.clone()));
            // A pipe, as from `<(…)`, can be read only once.
            if path.is_file() {
                tasks.spawn(file::follow(path, entries, outbox.clone()));
            }
        }
        Ok(Self {
            followers: Followers::new(client.clone(), outbox.clone()),
            client,
            knowledge,
            memory,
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
            let began = std::time::Instant::now();
            self.adjust();
            let next = self.knowledge.snapshot();
            self.warn(next.as_ref().err());
            let last = scope.borrow().clone();
            if let Ok(Some(next)) = next
                && next != *last
            {
                log::change(Some(&last), &next);
                scope.send_replace(Arc::new(next));
            }
            // Each pass goes over every namespace, and at the start each brings news. Letting that
            // gather keeps the work from growing with the square of their number.
            tokio::time::sleep((began.elapsed() * REST_FACTOR).min(LONGEST_REST)).await;
        }
    }

    /// Waits for news, and takes in all that there is.
    async fn listen(&mut self) {
        let mut batch = Vec::new();
        self.inbox.recv_many(&mut batch, QUEUE).await;
        for news in batch {
            self.knowledge.hear(news);
        }
    }

    /// Starts and stops tasks to suit what is now known.
    fn adjust(&mut self) {
        self.knowledge.settle();
        let knowledge = &self.knowledge;
        self.memory.keep(knowledge.leaving());
        self.directory_needed.send_replace(knowledge.has_globs());
        if let Some(outbox) = self.directory_outbox.take_if(|_| knowledge.asks()) {
            let needed = self.directory_needed.subscribe();
            self.tasks
                .spawn(directory::follow(self.client.clone(), outbox, needed));
        }
        self.followers
            .set(&knowledge.to_follow(), |name| knowledge.waits_on(name));
    }

    /// Logs each warning once for as long as it holds.
    fn warn(&mut self, error: Option<&Error>) {
        let warnings = match error {
            Some(error) => [format!("{error}; keeping the last good scope")].into(),
            None => self.knowledge.warnings(),
        };
        for warning in warnings.difference(&self.warned) {
            tracing::warn!("{warning}");
        }
        self.warned = warnings;
    }
}
