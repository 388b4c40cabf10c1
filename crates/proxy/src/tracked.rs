//! The source of views for `run` and `proxy`: one scope for every caller, which the tracker keeps current.

use std::sync::Arc;

use corral_api::{GroupResource, User};
use corral_scope::{ClusterWideRight, Install, Snapshot, View, ViewKey, ViewSpec};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{source::ViewSource, state::ServedFile};

pub(crate) struct TrackedPolicy {
    /// The scope, and the spec that nearly all of its views share.
    current: Mutex<(Arc<Snapshot>, Arc<ViewSpec>)>,
    install: Option<Install>,
    changes: watch::Sender<u64>,
}

impl TrackedPolicy {
    /// Follows `scopes`, and has `served` forget each namespace that leaves.
    pub(crate) fn follow(
        mut scopes: watch::Receiver<Arc<Snapshot>>,
        served: Arc<ServedFile>,
    ) -> Arc<Self> {
        let take = move |scope: &Arc<Snapshot>| {
            served.update(|served| served.follow(scope));
            (scope.clone(), Arc::new(ViewSpec::of_scope(scope.clone())))
        };
        let install = scopes.borrow().policy().install.clone();
        let tracked = Arc::new(Self {
            install,
            current: take(&scopes.borrow_and_update()).into(),
            changes: watch::Sender::new(0),
        });
        let own = tracked.clone();
        tokio::spawn(async move {
            while scopes.changed().await.is_ok() {
                *own.current.lock() = take(&scopes.borrow_and_update());
                own.changes.send_modify(|count| *count += 1);
            }
        });
        tracked
    }

    pub(crate) fn scope(&self) -> Arc<Snapshot> {
        self.current.lock().0.clone()
    }
}

impl ViewSource for TrackedPolicy {
    fn view(&self, _: &User, resource: &GroupResource, namespaced: bool) -> View {
        View::of(resource, namespaced, self.scope().policy())
    }

    fn spec(&self, _: &User, key: &ViewKey) -> Arc<ViewSpec> {
        let (scope, mut spec) = self.current.lock().clone();
        if let (View::Own, Some(install)) = (&key.view, &self.install) {
            return ViewSpec::of_install(&install.namespace).into();
        }
        // An operator that `--resources` leaves cluster-wide keeps the Namespaces that it may list.
        if key.view == View::Namespaces && !scope.policy().merges(&key.resource) {
            Arc::make_mut(&mut spec).cluster_wide_right = ClusterWideRight::PassThrough;
        }
        spec
    }

    fn has_cluster_views(&self) -> bool {
        !self.scope().policy().cluster_resources.is_empty()
    }

    fn stands_for_cluster(&self) -> bool {
        true
    }

    fn install(&self) -> Option<&Install> {
        self.install.as_ref()
    }

    fn changes(&self) -> &watch::Sender<u64> {
        &self.changes
    }
}
