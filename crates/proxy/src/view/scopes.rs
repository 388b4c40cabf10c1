//! Where a view gets its scope: the proxy's one for everybody, or a gateway's rules for each caller.

use std::sync::{Arc, LazyLock};

use corral_api::{GroupResource, Status, User};
use corral_scope::{Homes, Portion, Snapshot, View, Window};
use parking_lot::Mutex;
use tokio::sync::watch::Receiver;

use super::viewpoint::Topic;
use crate::{gate::Caller, shared::Realm};

static NOTHING: LazyLock<Arc<Snapshot>> =
    LazyLock::new(|| Snapshot::of_portion(Portion::default()).into());

#[derive(Clone)]
pub(crate) enum Scopes {
    Tracked(Receiver<Arc<Snapshot>>),
    Ruled(Arc<Realm>),
}

impl Scopes {
    pub(crate) fn realm(&self) -> Option<&Realm> {
        match self {
            Self::Tracked(_) => None,
            Self::Ruled(realm) => Some(realm),
        }
    }

    /// The scope that all callers have. A gateway's have none.
    pub(crate) fn common(&self) -> Arc<Snapshot> {
        match self {
            Self::Tracked(scope) => scope.borrow().clone(),
            Self::Ruled(_) => NOTHING.clone(),
        }
    }

    /// As much of the caller as the scope depends on.
    pub(super) async fn user(&self, caller: &Caller) -> Result<Arc<User>, Status> {
        match self {
            Self::Tracked(_) => Ok(Arc::default()),
            Self::Ruled(_) => caller.user().await,
        }
    }

    pub(super) fn view(&self, user: &User, of: &GroupResource, namespaced: bool) -> Option<View> {
        match self {
            Self::Tracked(scope) => View::of(of, namespaced, scope.borrow().policy()),
            Self::Ruled(realm) => realm.directory.view(user, of, namespaced),
        }
    }

    /// Calls `react` each time that some scope may have changed. It never returns.
    pub(super) async fn on_change(&self, react: impl Fn()) {
        async fn each<T>(mut changes: Receiver<T>, react: impl Fn()) {
            while changes.changed().await.is_ok() {
                react();
            }
        }
        match self {
            Self::Tracked(scope) => each(scope.clone(), react).await,
            Self::Ruled(realm) => each(realm.directory.changes().subscribe(), react).await,
        }
        // A scope of plain names never changes.
        std::future::pending().await
    }
}

/// The scope of one viewpoint. It stays the same `Arc` for as long as it stays the same.
pub(super) struct Followed {
    scopes: Scopes,
    user: Arc<User>,
    /// With the count of changes at which it was worked out.
    last: Mutex<Option<(u64, Arc<Snapshot>)>>,
}

impl Followed {
    pub(super) fn new(scopes: Scopes, user: Arc<User>) -> Self {
        Self {
            scopes,
            user,
            last: Mutex::default(),
        }
    }

    pub(super) fn current(&self, topic: &Topic) -> Arc<Snapshot> {
        let Scopes::Ruled(realm) = &self.scopes else {
            return self.scopes.common();
        };
        let mut last = self.last.lock();
        let count = *realm.directory.changes().borrow();
        let scope = match last.take() {
            Some((at, scope)) if at == count => scope,
            old => {
                let Topic {
                    resource,
                    view,
                    name,
                } = topic;
                let portion = realm.directory.portion(&self.user, resource, view, name);
                let same = old.filter(|(_, scope)| scope.portion() == Some(&portion));
                same.map_or_else(|| Snapshot::of_portion(portion).into(), |(_, scope)| scope)
            }
        };
        last.insert((count, scope)).1.clone()
    }
}

/// What a caller sees of a shared resource that they may list by their own right.
pub(super) static EVERYTHING: LazyLock<Arc<Snapshot>> = LazyLock::new(|| {
    let window = Window {
        homes: Homes::All,
        selector: None,
    };
    Arc::new(Snapshot::of_portion(Portion {
        windows: vec![window],
        cluster_wide: true,
        ..Portion::default()
    }))
});
