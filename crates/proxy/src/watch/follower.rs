//! Keeps one stream in step with its view, while shards join, leave, are suspended and return.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use corral_api::{Freshness, Revision, Status};
use corral_scope::{Arrival, Delivered, Layout, Linger, Reshape, Split};
use corral_upstream::Charge;
use corral_wire::{Event, EventType, EventWriter};
use futures_util::future::join_all;
use tokio::task::JoinSet;

use super::{
    cache::ClientCache,
    connection::Connection,
    filter::{self, Names},
    open::Link,
    replay::{self, Replayed},
    shards::ShardTasks,
    upstream::{Start, UpstreamWatches},
};
use crate::{clock, failure::Failure, views::own_writes::SharedMerge};

/// How long the server gets to send what a returning shard has missed. It marks no end of that.
const BACKLOG_TIME: Duration = Duration::from_millis(500);

/// A list that was made for a join or a departure.
type Fetched = (Reshape, Arc<UpstreamWatches>, Result<Replayed, Failure>);

/// Feeds one stream's merge.
///
/// Invariants:
/// - No event reaches the merge while [`follow`](Self::follow) runs.
/// - A shard is always read by the layout with which it joined, also when it leaves.
/// - The client's cache counts as in step only once all that a change brought has been sent.
pub(super) struct Follower {
    first: Arc<UpstreamWatches>,
    merge: Arc<SharedMerge>,
    tasks: ShardTasks,
    /// The shards that joined after the start, each with what it takes of the caller's quota.
    joined: HashMap<String, (Arc<UpstreamWatches>, Charge)>,
    /// The client's objects in each terminating namespace, if they could be listed. The right to
    /// list there goes with the namespace, so this is how we know that no event is still owed.
    remaining: HashMap<String, Option<Names>>,
    cache: Option<ClientCache>,
    /// What has been queued since the cache was last in step. `None` while it is.
    delivered: Option<BTreeMap<String, Delivered>>,
    backlog_until: Duration,
}

impl Follower {
    pub(super) fn new(
        first: Arc<UpstreamWatches>,
        merge: Arc<SharedMerge>,
        tasks: ShardTasks,
        cache: Option<ClientCache>,
    ) -> Self {
        Self {
            first,
            merge,
            tasks,
            joined: HashMap::new(),
            remaining: HashMap::new(),
            cache,
            delivered: None,
            backlog_until: Duration::ZERO,
        }
    }

    /// Starts the upstream watch with this number in the merge, of a shard that the client has.
    pub(super) fn start(&mut self, upstream: usize, shard: String, from: Revision, link: Link) {
        let connection = match link {
            Link::Open(connection) => Some(connection),
            Link::Later => None,
            Link::Suspended => return self.merge.lock().suspend(upstream),
        };
        self.spawn(upstream, (shard, from), connection, false);
    }

    fn spawn(
        &mut self,
        upstream: usize,
        (shard, from): (String, Revision),
        connection: Option<Connection>,
        was_open: bool,
    ) {
        let source = self.source(&shard);
        self.tasks.start(
            upstream,
            source,
            Start {
                shard,
                from,
                connection,
                was_open,
            },
        );
    }

    fn source(&self, shard: &str) -> Arc<UpstreamWatches> {
        match self.joined.get(shard) {
            Some((source, _)) => source.clone(),
            None => self.first.clone(),
        }
    }

    fn is_filtered(&self) -> bool {
        self.first.layout.split == Split::Whole
    }

    /// Notes that the task with this `number` has opened or lost its connection. Returns the number
    /// of its upstream watch, unless the task has been stopped.
    pub(super) fn set_connected(&mut self, number: usize, connected: bool) -> Option<usize> {
        let task = self.tasks.get(number)?;
        if connected && std::mem::take(&mut task.is_returning) {
            self.backlog_until = clock::now() + BACKLOG_TIME;
        }
        self.merge.lock().set_connected(task.upstream, connected);
        Some(task.upstream)
    }

    /// Notes that the server refused the task with this `number`.
    pub(super) fn refused(&mut self, number: usize) {
        if let Some(task) = self.tasks.get(number) {
            let shard = task.shard.clone();
            self.merge.lock().suspend(task.upstream);
            self.tasks.stop(&shard);
            self.first.read.revoke(&shard);
        }
    }

    /// Gives the merge the events of the task with this `number`.
    pub(super) fn take(
        &mut self,
        number: usize,
        events: Vec<Event>,
        writer: &mut EventWriter,
    ) -> Result<(), Status> {
        let Some(upstream) = self.set_connected(number, true) else {
            return Ok(());
        };
        let (now, is_filtered, mut merge) = (clock::now(), self.is_filtered(), self.merge.lock());
        for event in events {
            writer.learn(&event)?;
            let (revision, size) = (event.revision.unwrap_or_default(), event.size());
            let is_shown = |home| {
                (merge.shows(home, revision)).unwrap_or_else(|| self.first.layout.matches(home))
            };
            let arrival = if event.kind == EventType::Bookmark {
                Arrival::Bookmark
            } else if is_filtered && !is_shown(&event.home) {
                Arrival::Filtered
            } else {
                if let Some(Some(names)) = self.remaining.get_mut(&event.home) {
                    let (kind, object) = event.labelled()?;
                    match (kind.as_str(), (object.namespace, object.name)) {
                        ("DELETED", key) => names.remove(&key),
                        (_, key) => names.insert(key),
                    };
                }
                Arrival::Event(event, size)
            };
            merge.handle(upstream, revision, arrival, now)?;
        }
        Ok(())
    }

    /// Does all that the view's changes ask of this stream. 410 if the client must list again.
    pub(super) async fn follow(&mut self, writer: &mut EventWriter) -> Result<(), Status> {
        let read = self.first.read.clone();
        self.delivered.get_or_insert_default();
        loop {
            let (layout, reshapes) = (read.view)
                .with_layout(|state, layout| (layout, self.merge.lock().reshapes(&state.history)));
            let reshapes = reshapes?;
            if reshapes.is_empty() {
                self.count_remaining(&layout).await;
                return Ok(());
            }
            let has_departure = reshapes.iter().any(|one| matches!(one, Reshape::Leave(..)));
            let mut lists = JoinSet::new();
            for reshape in reshapes {
                self.begin(reshape, &layout, &mut lists);
            }
            while let Some(fetched) = lists.join_next().await {
                let fetched = fetched.map_err(|error| Status::new(500, error.to_string()))?;
                self.finish(fetched, &layout, writer)?;
            }
            // A departure fences the client's version, so it needs a later one to resume from.
            if has_departure && let Ok(Some(revision)) = read.current_revision().await {
                self.merge.lock().bookmark_at(revision, clock::now());
            }
        }
    }

    fn begin(&mut self, reshape: Reshape, layout: &Layout, lists: &mut JoinSet<Fetched>) {
        let (shard, source, freshness, kind) = match reshape.clone() {
            Reshape::Suspend(shard) => return self.tasks.stop(&shard),
            Reshape::Resume(shard, upstream, from) => {
                self.note_delivered(&shard, Delivered::UNKNOWN);
                return self.spawn(upstream, (shard, from), None, true);
            }
            Reshape::Join(shard, _) => {
                let source = self.first.only(layout, &shard);
                (shard, source, Freshness::Latest, "ADDED")
            }
            Reshape::Leave(shard, at) => {
                self.tasks.stop(&shard);
                let source = match self.is_filtered() {
                    true => self.first.only(layout, &shard),
                    false => self.source(&shard),
                };
                (shard, source, Freshness::Exact(at), "DELETED")
            }
        };
        let is_empty =
            (self.remaining.remove(&shard).flatten()).is_some_and(|names| names.is_empty());
        let form = (kind, self.tasks.encoding);
        lists.spawn(async move {
            let outcome = match is_empty {
                true => Ok(Replayed::default()),
                false => replay::list(&source, &shard, freshness, form).await,
            };
            (reshape, source, outcome)
        });
    }

    fn finish(
        &mut self,
        (reshape, source, outcome): Fetched,
        layout: &Layout,
        writer: &mut EventWriter,
    ) -> Result<(), Status> {
        let (read, shard) = (source.read.clone(), reshape.shard().to_owned());
        let is_join = matches!(reshape, Reshape::Join(..));
        let expired = |cause: Status| {
            let change = if is_join { "joined" } else { "left" };
            Status::expired(format!(
                "{shard} has {change} the scope, and this watch cannot follow that ({cause}); list again"
            ))
        };
        let replayed = match outcome {
            Err(failure) if failure.code() == 403 && is_join && !self.is_filtered() => {
                read.revoke(&shard);
                return Ok(());
            }
            outcome => outcome.map_err(|failure| expired(failure.status))?,
        };
        if let Some(shape) = &replayed.shape {
            writer.learn_shape(shape);
        }
        self.note_delivered(&shard, replayed.delivered);
        let Replayed {
            revision, events, ..
        } = replayed;
        let Reshape::Join(_, generation) = reshape else {
            self.joined.remove(&shard);
            self.merge.lock().leave(&shard, events, clock::now());
            return Ok(());
        };
        let (name, key) = (&read.identity.name, &read.view.key);
        (read.views.served).update(|served| served.record(name, key, layout, [shard.as_str()]));
        let upstream =
            (self.merge.lock()).join((shard.clone(), generation), revision, events, clock::now());
        if let Some(upstream) = upstream {
            let charge = read.caller.quota.fan_out.reserve(1).map_err(expired)?;
            self.joined.insert(shard.clone(), (source, charge));
            self.start(upstream, shard, revision, Link::Later);
        }
        Ok(())
    }

    fn note_delivered(&mut self, shard: &str, delivered: Delivered) {
        let all = self.delivered.get_or_insert_default();
        all.entry(shard.to_owned()).or_default().merge(delivered);
    }

    /// Lists the namespaces that have begun to terminate, while the caller still may.
    async fn count_remaining(&mut self, layout: &Layout) {
        // A cluster-wide right outlives the namespace.
        if self.is_filtered() {
            return;
        }
        self.remaining
            .retain(|shard, _| layout.spec.is_terminating(shard));
        let mut lists = Vec::new();
        for shard in layout.spec.terminating() {
            let position = self.merge.lock().position(shard);
            if let Some(at) = position.filter(|_| !self.remaining.contains_key(shard)) {
                let (source, shard) = (self.source(shard), shard.clone());
                lists.push(async move {
                    let names = filter::shown(&source.read, &source.layout, &shard, at).await;
                    (shard, names.ok())
                });
            }
        }
        // The identity's permits bound how many are in flight.
        self.remaining.extend(join_all(lists).await);
    }

    /// Tells the view if the client is now in step with it. Call it when all that the merge has
    /// released is sent. Returns when to call it again, if nothing else happens.
    pub(super) fn sync(&mut self) -> Option<Duration> {
        self.delivered.as_ref()?;
        let generation = self.merge.lock().generation()?;
        if clock::now() < self.backlog_until {
            return Some(self.backlog_until);
        }
        let delivered = self.delivered.take_if(|_| !self.tasks.any_is_returning())?;
        self.cache.as_ref()?.sync(generation, &delivered);
        None
    }

    /// Closes the upstream watches. `linger` says how soon the client is expected back.
    pub(super) fn end(mut self, linger: Linger) {
        if let Some(cache) = &mut self.cache {
            cache.linger = linger;
        }
    }
}
