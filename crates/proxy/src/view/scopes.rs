//! Where a view gets its scope: the proxy's one for everybody, or a gateway's rules for each caller.
//!
//! Whatever else a view does only at a gateway is a method here too, which does nothing for a proxy.

use std::sync::{Arc, LazyLock};

use corral_api::{GroupResource, Query, Request, Revision, Status, User};
use corral_scope::{Homes, Portion, Snapshot, View, Window};
use corral_upstream::Allowance;
use http::Extensions;
use parking_lot::Mutex;
use tokio::sync::watch::Receiver;

use super::{layout::Layout, tenants::Whose, viewpoint::Topic};
use crate::{
    gate::Caller,
    revision,
    shared::{Counted, Realm, Share},
};

static NOTHING: LazyLock<Arc<Snapshot>> =
    LazyLock::new(|| Snapshot::of_portion(Portion::default()).into());

#[derive(Clone)]
pub(crate) enum Scopes {
    Tracked(Receiver<Arc<Snapshot>>),
    Ruled(Arc<Realm>),
}

impl Scopes {
    /// The gateway, for the reads that it makes with its own account.
    pub(super) fn realm(&self) -> Option<&Realm> {
        match self {
            Self::Tracked(_) => None,
            Self::Ruled(realm) => Some(realm),
        }
    }

    pub(super) fn is_ruled(&self) -> bool {
        self.realm().is_some()
    }

    /// The scope that all callers have. A gateway's have none.
    pub(crate) fn common(&self) -> Arc<Snapshot> {
        match self {
            Self::Tracked(scope) => scope.borrow().clone(),
            Self::Ruled(_) => NOTHING.clone(),
        }
    }

    /// At a gateway, identifies the caller, and counts the request against their limits.
    pub(crate) async fn check_in(
        &self,
        caller: &mut Caller,
        request: &Request,
        extensions: &mut Extensions,
    ) -> Result<Option<Arc<Share>>, Status> {
        let Self::Ruled(realm) = self else {
            return Ok(None);
        };
        let share = Box::pin(realm.check_in(caller, request, extensions));
        share.await.map(Some)
    }

    /// The caller, with as much of their user as the scope depends on.
    pub(super) async fn whose(&self, caller: &Caller) -> Result<Whose, Status> {
        let user = caller.user().await?;
        Ok(Whose {
            identity: caller.identity_as(&user),
            user: match self {
                Self::Tracked(_) => Arc::default(),
                Self::Ruled(_) => user,
            },
        })
    }

    /// Whether nobody has a view of it, so that there is no need to ask who calls.
    pub(super) fn passes_for_everybody(&self, resource: &GroupResource) -> bool {
        !self.is_ruled() && !self.may_have_view(&User::default(), resource)
    }

    /// False if there is no view, whatever discovery says of the resource.
    pub(super) fn may_have_view(&self, user: &User, of: &GroupResource) -> bool {
        self.view(user, of, true).is_some() || self.view(user, of, false).is_some()
    }

    pub(super) fn view(&self, user: &User, of: &GroupResource, namespaced: bool) -> Option<View> {
        match self {
            Self::Tracked(scope) => View::of(of, namespaced, scope.borrow().policy()),
            Self::Ruled(realm) => realm.directory.view(user, of, namespaced),
        }
    }

    /// 503 if a gateway's index is too old to choose namespaces by.
    pub(super) fn check_current(&self) -> Result<(), Status> {
        self.realm().map_or(Ok(()), |realm| realm.directory.check())
    }

    /// 429 once another replica may be serving.
    pub(super) fn check_tenure(&self) -> Result<(), Status> {
        self.realm().map_or(Ok(()), |realm| realm.tenure.check())
    }

    /// Counts the parts that a read spans against a gateway's limits.
    pub(super) fn take_fan_out(
        &self,
        user: &User,
        layout: &Layout,
        query: &Query,
    ) -> Result<Option<Share>, Status> {
        let take = |realm: &Realm| realm.take(user, Counted::FanOut, layout.breadth(query));
        self.realm().map(take).transpose()
    }

    /// What the objects that a read holds count against. A proxy has no limit.
    pub(super) fn allowance(&self, user: &User) -> Allowance {
        self.realm()
            .map(|realm| realm.allowance(user))
            .unwrap_or_default()
    }

    /// What the events that a watch holds count against.
    pub(super) fn backlog(&self, user: &User) -> Allowance {
        self.realm()
            .map(|realm| realm.backlog(user))
            .unwrap_or_default()
    }

    /// The bytes that the views of one payer may take.
    pub(super) fn memory_limit(&self) -> Option<usize> {
        Some(self.realm()?.directory.limits().ledger_bytes)
    }

    /// The revision of the Namespaces' store when a gateway's term began.
    pub(super) fn began_at(&self) -> Option<Revision> {
        Some(self.realm()?.began_at)
    }

    /// That store's revision now, read with a gateway's own account.
    pub(super) async fn own_revision(&self) -> Result<Option<Revision>, Status> {
        match self {
            Self::Tracked(_) => Ok(None),
            Self::Ruled(realm) => revision::of_namespaces(&realm.own).await.map(Some),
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
