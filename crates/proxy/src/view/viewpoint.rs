//! One identity's view of one resource: its layout and its history, kept in step with the scope.

use std::{
    sync::{Arc, OnceLock, atomic::AtomicBool},
    time::{Duration, Instant},
};

use corral_api::{FieldSelector, GroupResource, Query, ResourceAttributes, Status, Verb};
use corral_scope::{Access, Epoch, History, Snapshot, View};
use corral_upstream::Client;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{
    layout::{Layout, Split},
    scopes::{self, Followed},
};

/// How long the server's authorizer may lag behind a gateway's index.
const AUTHORIZER_LAG: Duration = Duration::from_secs(5);

/// No object has a longer one, and a caller must not choose how much we keep.
const LONGEST_NAME: usize = 1024;

/// What open streams are told.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Notice {
    /// The history has a new epoch.
    NewEpoch,
    /// The caller's credentials have expired, so its access can no longer be checked.
    Unverifiable,
}

/// What a view is of.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Topic {
    pub(super) resource: GroupResource,
    pub(super) view: View,
    /// The one object that a field selector asks for, if any. RBAC can allow it and not the rest.
    pub(super) name: String,
}

impl Topic {
    pub(super) fn of(resource: &GroupResource, view: View, query: &Query) -> Self {
        let fields: FieldSelector = query.text("fieldSelector").parse().unwrap_or_default();
        Self::named(
            resource,
            view,
            fields.required("metadata.name").unwrap_or_default(),
        )
    }

    pub(super) fn named(resource: &GroupResource, view: View, name: &str) -> Self {
        Self {
            resource: resource.clone(),
            view,
            name: if name.len() > LONGEST_NAME { "" } else { name }.to_owned(),
        }
    }

    /// What the authorizer is asked when `part` of a view cut by `split` is listed or watched.
    pub(super) fn action(&self, verb: Verb, split: Split, part: &str) -> ResourceAttributes {
        let (verb, namespace, name) = match (split, verb) {
            (Split::Whole | Split::ByNamespace, _) => (verb, part, self.name.as_str()),
            (Split::ByName, _) => (verb, "", part),
            (Split::NamespaceObjects, Verb::List) => (Verb::Get, part, part),
            (Split::NamespaceObjects, _) => (verb, part, part),
        };
        ResourceAttributes {
            namespace: namespace.into(),
            name: name.into(),
            ..ResourceAttributes::new(verb, &self.resource)
        }
    }
}

pub(super) struct Viewpoint {
    pub(super) topic: Topic,
    scope: Followed,
    state: Mutex<State>,
    /// Each open stream holds a receiver.
    pub(super) notices: watch::Sender<Notice>,
    /// Set once the history has its first fence.
    pub(super) fenced: OnceLock<()>,
    /// Whether a gateway may have passed the caller's reads through since the last fence.
    pub(super) bypassed: AtomicBool,
}

/// How the caller's rights let a view be read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    /// With one cluster-wide request.
    Cluster,
    /// Part by part.
    Parts,
    /// Part by part, though it may list the whole cluster: it may watch only the parts.
    PartsToWatch,
}

struct State {
    history: History,
    layout: Option<Arc<Layout>>,
    reach: Reach,
    /// When the server last said whether the caller may list the whole cluster.
    asked: Option<Instant>,
    /// Parts that joined the scope, and that nobody has asked about yet.
    newcomers: Vec<String>,
    used: Instant,
    /// Whether the bindings suggest the cluster-wide right, and since when if that has changed.
    suggested: (bool, Option<Instant>),
    rules_digest: Option<u64>,
}

impl State {
    fn note(&mut self, scope: &Snapshot) {
        let cluster_wide = scope.portion().is_some_and(|portion| portion.cluster_wide);
        if cluster_wide != self.suggested.0 {
            self.suggested = (cluster_wide, Some(Instant::now()));
        }
    }

    /// Whether a binding has just given or taken the cluster-wide right, and the server disagrees.
    fn doubts_reach(&self) -> bool {
        let (cluster_wide, since) = self.suggested;
        cluster_wide != (self.reach == Reach::Cluster)
            && since.is_some_and(|since| since.elapsed() < AUTHORIZER_LAG)
    }
}

impl Viewpoint {
    pub(super) fn new(topic: Topic, scope: Followed) -> Self {
        let state = State {
            history: History::default(),
            layout: None,
            reach: Reach::Parts,
            asked: None,
            newcomers: Vec::new(),
            used: Instant::now(),
            suggested: (false, None),
            rules_digest: None,
        };
        Self {
            topic,
            scope,
            state: state.into(),
            notices: watch::Sender::new(Notice::NewEpoch),
            fenced: OnceLock::new(),
            bypassed: true.into(),
        }
    }

    /// Asks whether the caller may read the whole cluster, unless we know from within `max_age`.
    pub(super) async fn learn_reach(
        &self,
        client: &Client,
        max_age: Duration,
    ) -> Result<(), Status> {
        let scope = self.scope.current(&self.topic);
        let asked = self.change(|state| {
            state.used = Instant::now();
            state.note(&scope);
            state.asked.filter(|_| !state.doubts_reach())
        });
        if matches!(self.topic.view, View::Names(_))
            || asked.is_some_and(|at| at.elapsed() < max_age)
        {
            return Ok(());
        }
        let reach = match self.ask_reach(client).await {
            // Where reviews are not allowed, a fan-out still gives the right answer.
            Err(status) if status.code == 403 => Reach::Parts,
            answer => answer?,
        };
        self.change(|state| {
            state.asked = Some(Instant::now());
            if std::mem::replace(&mut state.reach, reach) != reach {
                state.layout = None;
            }
        });
        Ok(())
    }

    async fn ask_reach(&self, client: &Client) -> Result<Reach, Status> {
        let may = async |verb, split, part: &str| {
            client.can_i(&self.topic.action(verb, split, part)).await
        };
        if !may(Verb::List, Split::Whole, "").await? {
            return Ok(Reach::Parts);
        }
        let scope = self.scope.current(&self.topic);
        if self.topic.view == View::Shared && !may(Verb::Watch, Split::Whole, "").await? {
            return Ok(Reach::Parts);
        }
        // A gateway shows all that its caller may list, and so never just the parts.
        if scope.portion().is_some()
            || !scope.policy().merges(&self.topic.resource)
            || may(Verb::Watch, Split::Whole, "").await?
        {
            return Ok(Reach::Cluster);
        }
        // Once is enough: from then on each part is checked as any other caller's is.
        if self.state.lock().reach == Reach::PartsToWatch {
            return Ok(Reach::PartsToWatch);
        }
        let Layout { split, parts, .. } = Layout::new(&self.topic.view, false, scope);
        for part in parts.iter() {
            if !(may(Verb::Watch, split, part).await? && may(Verb::List, split, part).await?) {
                return Ok(Reach::Cluster);
            }
        }
        Ok(if parts.is_empty() {
            Reach::Cluster
        } else {
            Reach::PartsToWatch
        })
    }

    /// The layout for the scope as it is now, and the epoch in which it holds.
    pub(super) fn layout(&self) -> (Arc<Layout>, Epoch) {
        self.change(|state| {
            let mut scope = self.scope.current(&self.topic);
            state.note(&scope);
            if self.topic.view == View::Shared && state.reach == Reach::Cluster {
                scope = scopes::EVERYTHING.clone();
            }
            let current = state
                .layout
                .clone()
                .filter(|layout| Arc::ptr_eq(&layout.scope, &scope));
            let layout = current.unwrap_or_else(|| {
                let cluster_wide = state.reach == Reach::Cluster;
                let layout = Arc::new(Layout::new(&self.topic.view, cluster_wide, scope));
                let added = state.history.align(layout.membership());
                let before = state.rules_digest.replace(layout.rules_digest);
                if before.is_some_and(|digest| digest != layout.rules_digest) {
                    state.history.start_epoch();
                }
                if self.is_watched() {
                    state.newcomers.extend(added);
                }
                state.layout.insert(layout).clone()
            });
            (layout, state.history.epoch())
        })
    }

    pub(super) fn doubts_reach(&self) -> bool {
        self.state.lock().doubts_reach()
    }

    /// Has the parts that a gateway's index proposes, and that are left out, asked about again:
    /// the authorizer may just not have heard of their binding yet.
    pub(super) fn doubt_exclusions(&self) {
        if self.layout().0.scope.portion().is_some() {
            let mut state = self.state.lock();
            let parts = state.history.parts().iter();
            let excluded = parts.filter(|(_, access)| **access == Access::Excluded);
            state.newcomers = excluded.map(|(part, _)| part.clone()).collect();
        }
    }

    pub(super) fn take_newcomers(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().newcomers)
    }

    /// Works on the history, and wakes the streams if that ends their epoch.
    pub(super) fn with<T>(&self, work: impl FnOnce(&mut History) -> T) -> T {
        self.change(|state| work(&mut state.history))
    }

    pub(super) fn access(&self, part: &str) -> Option<Access> {
        self.with(|history| history.parts().get(part).copied())
    }

    /// Ends the streams that include `part`, which the caller may no longer watch.
    pub(super) fn revoke(&self, layout: &Layout, part: &str) {
        self.with(|history| match layout.split {
            Split::Whole => history.start_epoch(),
            _ => drop(history.observe(part, false)),
        });
    }

    pub(super) fn is_watched(&self) -> bool {
        self.notices.receiver_count() > 0
    }

    /// How long it is since a request, or the check of an open watch, used it.
    pub(super) fn idle_time(&self) -> Duration {
        self.state.lock().used.elapsed()
    }

    fn change<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let epoch = state.history.epoch();
        let result = work(&mut state);
        if state.history.epoch() != epoch && self.is_watched() {
            tracing::info!(resource = %self.topic.resource, "what the caller can see has changed; its watches must list again");
            self.notices.send_replace(Notice::NewEpoch);
        }
        result
    }
}
