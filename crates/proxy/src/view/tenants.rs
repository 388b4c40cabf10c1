//! What is kept for each identity, and what remains of it once it has been forgotten.

use std::{collections::HashMap, sync::Arc, time::Duration};

use corral_api::{GroupResource, Revision};
use corral_scope::{FAN_OUT, Snapshot};
use corral_upstream::Client;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use super::{
    recheck,
    viewpoint::{Topic, Viewpoint},
};

/// Opening a watch costs the server less than a list does.
pub(super) const WATCHES_OPENING: usize = 32;
/// Far longer than the server keeps the events from which a client could resume.
const FORGET_AFTER: Duration = Duration::from_secs(30 * 60);

/// One identity. Its limits hold across all of its requests.
pub(super) struct Tenant {
    pub(super) lists: Semaphore,
    pub(super) watches_opening: Semaphore,
    /// Its latest credentials. They are used for reviews only, never for another request's reads.
    reviewer: Mutex<Client>,
    viewpoints: Mutex<HashMap<Topic, Arc<Viewpoint>>>,
}

impl Tenant {
    pub(super) fn reviewer(&self) -> Client {
        self.reviewer.lock().clone()
    }

    pub(super) fn watched(&self) -> Vec<Arc<Viewpoint>> {
        self.viewpoints
            .lock()
            .values()
            .filter(|viewpoint| viewpoint.is_watched())
            .cloned()
            .collect()
    }
}

/// Every identity that has read a view lately.
pub(super) struct Tenants {
    pub(super) scope: watch::Receiver<Arc<Snapshot>>,
    pub(super) recheck_interval: Duration,
    /// Whether an earlier process may have handed out versions.
    has_past: bool,
    tenants: Mutex<HashMap<Arc<str>, Arc<Tenant>>>,
    /// For each resource, the highest version that a history now gone may have handed out.
    fences: Mutex<HashMap<GroupResource, Revision>>,
}

impl Tenants {
    pub(super) fn new(
        scope: watch::Receiver<Arc<Snapshot>>,
        recheck_interval: Duration,
        has_past: bool,
    ) -> Arc<Self> {
        Arc::new(Self {
            scope,
            recheck_interval,
            has_past,
            tenants: Mutex::default(),
            fences: Mutex::default(),
        })
    }

    /// The state of `identity`, which has just called with `client`, for one view.
    pub(super) fn enter(
        self: &Arc<Self>,
        identity: Arc<str>,
        client: &Client,
        topic: Topic,
    ) -> (Arc<Tenant>, Arc<Viewpoint>) {
        let mut tenants = self.tenants.lock();
        let tenant = tenants.entry(identity.clone()).or_insert_with(|| {
            let tenant = Arc::new(Tenant {
                lists: Semaphore::new(FAN_OUT),
                watches_opening: Semaphore::new(WATCHES_OPENING),
                reviewer: client.clone().into(),
                viewpoints: Mutex::default(),
            });
            tokio::spawn(recheck::run(self.clone(), identity, tenant.clone()));
            tenant
        });
        *tenant.reviewer.lock() = client.clone();
        let mut viewpoints = tenant.viewpoints.lock();
        let viewpoint = viewpoints
            .entry(topic.clone())
            .or_insert_with(|| Arc::new(Viewpoint::new(topic, self.scope.clone())));
        (tenant.clone(), viewpoint.clone())
    }

    /// The fence for a new history of `resource`. `None` until the store's revision has been read
    /// once since a restart: each resource may have a store of its own.
    pub(super) fn fence(&self, resource: &GroupResource) -> Option<Revision> {
        self.fences
            .lock()
            .get(resource)
            .copied()
            .or((!self.has_past).then(Revision::default))
    }

    pub(super) fn raise_fence(&self, resource: &GroupResource, revision: Revision) {
        let mut fences = self.fences.lock();
        let fence = fences.entry(resource.clone()).or_default();
        *fence = revision.max(*fence);
    }

    /// Drops the views that have long been idle. True if that was the last of the identity.
    pub(super) fn forget_idle(&self, identity: &str, tenant: &Tenant) -> bool {
        let mut tenants = self.tenants.lock();
        let mut viewpoints = tenant.viewpoints.lock();
        viewpoints.retain(|_, viewpoint| {
            let idle = Arc::strong_count(viewpoint) == 1 && viewpoint.idle_time() > FORGET_AFTER;
            if idle && viewpoint.fenced.get().is_some() {
                self.raise_fence(
                    &viewpoint.topic.resource,
                    viewpoint.with(|history| history.high()),
                );
            }
            !idle
        });
        viewpoints.is_empty() && tenants.remove(identity).is_some()
    }
}
