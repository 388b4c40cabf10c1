//! A view's state behind a lock, with the clock, the source of its spec, and the wake-up of its streams.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::{Duration, Instant},
};

use corral_api::{Status, User, Verb};
use corral_scope::{
    ClusterWideRight, Epoch, Fences, Inclusion, Layout, Reach, Split, View, ViewKey, ViewSpec,
    ViewState,
};
use corral_upstream::Client;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::own_writes::OwnWrites;
use crate::{clock, source::ViewSource};

/// What open streams are told.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Notice {
    /// The view has another layout, other shards or a new epoch.
    Changed,
    /// The caller's credentials have expired, so its access can no longer be checked.
    Unverifiable,
}

/// One identity's view of one resource, which all of its requests for that resource share.
pub(crate) struct SharedView {
    pub(crate) key: ViewKey,
    /// Each open stream holds a receiver.
    pub(crate) notices: watch::Sender<Notice>,
    pub(crate) own_writes: OwnWrites,
    /// Set when the server could not be reached, since it may come back with a restored store.
    pub(crate) had_outage: AtomicBool,
    /// Wakes the tasks that look after all views of its identity.
    activity: watch::Sender<()>,
    source: Arc<dyn ViewSource>,
    user: Arc<User>,
    /// The last spec, and the source's count of changes when it was made.
    spec: Mutex<Option<(u64, Arc<ViewSpec>)>>,
    state: Mutex<ViewState>,
    used: Mutex<Instant>,
}

impl SharedView {
    pub(crate) fn new(
        key: ViewKey,
        source: Arc<dyn ViewSource>,
        user: Arc<User>,
        fences: &Fences,
        activity: watch::Sender<()>,
    ) -> Self {
        Self {
            state: ViewState::new(key.clone(), fences).into(),
            key,
            notices: watch::Sender::new(Notice::Changed),
            own_writes: OwnWrites::default(),
            had_outage: AtomicBool::new(false),
            activity,
            source,
            user,
            spec: Mutex::default(),
            used: Instant::now().into(),
        }
    }

    /// Works on the state, and wakes the streams if that changes what they must show.
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut ViewState) -> T) -> T {
        let mut state = self.state.lock();
        let (epoch, had_arrivals) = (state.history.epoch(), state.has_arrivals());
        let result = work(&mut state);
        if state.has_arrivals() && !had_arrivals {
            self.activity.send_replace(());
        }
        if state.history.check(epoch).is_err() && self.is_watched() {
            tracing::info!(resource = %self.key.resource, "what the caller can see has changed; its watches must list again");
        }
        if state.history.epoch() != epoch {
            self.wake_streams();
            self.activity.send_replace(());
        }
        result
    }

    fn wake_streams(&self) {
        self.notices.send_replace(Notice::Changed);
    }

    /// The spec as it is now. It stays the same `Arc` for as long as it stays the same.
    fn spec(&self) -> Arc<ViewSpec> {
        let mut last = self.spec.lock();
        let count = *self.source.changes().borrow();
        let spec = match last.take() {
            Some((at, spec)) if at == count => spec,
            old => {
                let new = self.source.spec(&self.user, &self.key);
                let same = old.map(|(_, old)| old).filter(|old| *old == new);
                same.unwrap_or_else(|| {
                    self.wake_streams();
                    new
                })
            }
        };
        last.insert((count, spec)).1.clone()
    }

    /// The layout for the spec as it is now, and the epoch in which it holds.
    pub(crate) fn layout(&self) -> (Arc<Layout>, Epoch) {
        self.with_layout(|state, layout| (layout, state.history.epoch()))
    }

    /// Works on the state, once that has taken in the spec as it is now.
    pub(crate) fn with_layout<T>(&self, work: impl FnOnce(&mut ViewState, Arc<Layout>) -> T) -> T {
        // Under the lock, so that an older spec cannot overtake a newer one.
        self.with(|state| {
            let (layout, _) = state.layout(&self.spec(), clock::now());
            work(state, layout)
        })
    }

    /// Asks whether the caller may read the whole cluster, unless that is known from within `max_age`.
    pub(crate) async fn learn_reach(
        &self,
        client: &Client,
        max_age: Duration,
    ) -> Result<(), Status> {
        *self.used.lock() = Instant::now();
        if self.with(|state| state.needs_reach(&self.spec(), max_age, clock::now())) {
            let reach = match self.ask_reach(client).await {
                // Where reviews are not allowed, a fan-out still gives the right answer.
                Err(status) if status.code == 403 => Reach::Shards,
                answer => answer?,
            };
            self.with(|state| state.set_reach(reach, clock::now()));
        }
        Ok(())
    }

    async fn ask_reach(&self, client: &Client) -> Result<Reach, Status> {
        let may = async |verb, split, shard: &str| {
            client.can_i(&self.key.action(verb, split, shard)).await
        };
        if !may(Verb::List, Split::Whole, "").await?
            || (self.key.view == View::Shared && !may(Verb::Watch, Split::Whole, "").await?)
        {
            return Ok(Reach::Shards);
        }
        let spec = self.spec();
        if spec.cluster_wide_right != ClusterWideRight::FilterIfWatchable
            || may(Verb::Watch, Split::Whole, "").await?
        {
            return Ok(Reach::Cluster);
        }
        // Once is enough: from then on each shard is checked as any other caller's is.
        if self.with(|state| state.reach()) == Reach::ShardsToWatch {
            return Ok(Reach::ShardsToWatch);
        }
        let Layout { split, shards, .. } = Layout::new(&self.key.view, false, spec);
        for shard in shards.iter() {
            if !(may(Verb::Watch, split, shard).await? && may(Verb::List, split, shard).await?) {
                return Ok(Reach::Cluster);
            }
        }
        Ok(if shards.is_empty() {
            Reach::Cluster
        } else {
            Reach::ShardsToWatch
        })
    }

    pub(crate) fn doubts_reach(&self) -> bool {
        self.with(|state| state.doubts_reach(clock::now()))
    }

    pub(crate) fn inclusion(&self, shard: &str) -> Option<Inclusion> {
        self.with(|state| state.inclusion(shard))
    }

    /// Whether a client watches it, or is expected back with a cache of it.
    pub(crate) fn is_followed(&self) -> bool {
        self.is_watched() || self.with(|state| state.caches.exist(clock::now()))
    }

    pub(crate) fn is_watched(&self) -> bool {
        self.notices.receiver_count() > 0
    }

    /// How long it is since a request, or the check of an open watch, used it.
    pub(crate) fn idle_time(&self) -> Duration {
        self.used.lock().elapsed()
    }
}
