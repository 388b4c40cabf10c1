//! One identity's view of one resource: its layout and its history, kept in step with the scope.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use corral_api::{FieldSelector, GroupResource, Query, ResourceAttributes, Status, Verb};
use corral_scope::{Access, Epoch, History, Snapshot, View};
use corral_upstream::Client;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::layout::{Layout, Split};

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
        let name = fields.required("metadata.name").unwrap_or_default();
        Self {
            resource: resource.clone(),
            view,
            name: name.to_owned(),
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
    scope: watch::Receiver<Arc<Snapshot>>,
    state: Mutex<State>,
    /// Each open stream holds a receiver.
    pub(super) notices: watch::Sender<Notice>,
    /// Set once the history has its first fence.
    pub(super) fenced: OnceLock<()>,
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
}

impl Viewpoint {
    pub(super) fn new(topic: Topic, scope: watch::Receiver<Arc<Snapshot>>) -> Self {
        let state = State {
            history: History::default(),
            layout: None,
            reach: Reach::Parts,
            asked: None,
            newcomers: Vec::new(),
            used: Instant::now(),
        };
        Self {
            topic,
            scope,
            state: state.into(),
            notices: watch::Sender::new(Notice::NewEpoch),
            fenced: OnceLock::new(),
        }
    }

    /// Asks whether the caller may read the whole cluster, unless we know from within `max_age`.
    pub(super) async fn learn_reach(
        &self,
        client: &Client,
        max_age: Duration,
    ) -> Result<(), Status> {
        let asked = self.change(|state| {
            state.used = Instant::now();
            state.asked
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
        let scope = self.scope.borrow().clone();
        if !scope.policy().merges(&self.topic.resource)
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
            let scope = self.scope.borrow().clone();
            let current = state
                .layout
                .clone()
                .filter(|layout| Arc::ptr_eq(&layout.scope, &scope));
            let layout = current.unwrap_or_else(|| {
                let cluster_wide = state.reach == Reach::Cluster;
                let layout = Arc::new(Layout::new(&self.topic.view, cluster_wide, scope));
                let added = state.history.align(layout.membership());
                if self.is_watched() {
                    state.newcomers.extend(added);
                }
                state.layout.insert(layout).clone()
            });
            (layout, state.history.epoch())
        })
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
