//! Where a new history starts: behind every version that one now gone may have handed out.

use std::{collections::HashMap, sync::atomic::Ordering::Relaxed};

use corral_api::{GroupResource, Revision};
use corral_scope::Reader;
use parking_lot::Mutex;

use super::{failure::Failure, layout::Split, read::Read};

const UNKNOWN: Revision = Revision(u64::MAX);

/// A fence for each resource, since each may have a store of its own.
pub(super) struct Fences {
    /// Whether an earlier process may have handed out versions.
    has_past: bool,
    known: Mutex<HashMap<GroupResource, Fence>>,
}

#[derive(Clone, Copy, Default)]
struct Fence {
    settled: Revision,
    /// A higher one, yet to be held against the store: a caller can resume from any number.
    claimed: Option<Revision>,
}

impl Fences {
    pub(super) fn new(has_past: bool) -> Self {
        Self {
            has_past,
            known: Mutex::default(),
        }
    }

    /// Notes that versions up to `high` may be in a client's hands, and in no history.
    pub(super) fn claim(&self, resource: &GroupResource, high: Revision) {
        self.with(resource, |fence| {
            fence.claimed = fence.claimed.max(Some(high))
        });
    }

    fn with<T>(&self, resource: &GroupResource, work: impl FnOnce(&mut Fence) -> T) -> T {
        let mut known = self.known.lock();
        work(known.entry(resource.clone()).or_insert(Fence {
            settled: Revision::default(),
            claimed: self.has_past.then_some(UNKNOWN),
        }))
    }
}

impl Read {
    /// Makes sure that the history refuses every version that the caller got from elsewhere.
    pub(super) async fn inherit_fence(&self) -> Result<(), Failure> {
        self.fence_the_past().await?;
        self.fence_the_bypass().await
    }

    /// For what an earlier process, or an earlier history, handed out.
    async fn fence_the_past(&self) -> Result<(), Failure> {
        let (viewpoint, resource) = (&self.viewpoint, &self.target.resource);
        if viewpoint.fenced.get().is_some() {
            return Ok(());
        }
        let fences = &self.tenants.fences;
        if let Some(claimed) = fences.with(resource, |fence| fence.claimed) {
            let Some(now) = self.current_revision().await? else {
                return Ok(());
            };
            let high = match claimed {
                UNKNOWN => self.revision_at_start().await?.unwrap_or(now),
                claimed => claimed.min(now),
            };
            fences.with(resource, |fence| {
                if fence.claimed.take_if(|still| *still == claimed).is_some() {
                    fence.settled = fence.settled.max(high);
                } else if fence.claimed.is_some() {
                    fence.settled = fence.settled.max(now);
                }
            });
        }
        let fence = fences.with(resource, |fence| fence.settled);
        (viewpoint.fenced).get_or_init(|| viewpoint.with(|history| history.inherit(fence)));
        Ok(())
    }

    /// For what the server itself handed out, while no rule of a gateway's matched.
    async fn fence_the_bypass(&self) -> Result<(), Failure> {
        let viewpoint = &self.viewpoint;
        if !viewpoint.bypassed.load(Relaxed) {
            return Ok(());
        }
        if self.is_narrower_than_the_server() {
            let now = self.current_revision().await?.unwrap_or_default();
            viewpoint.with(|history| history.inherit(now));
        }
        // Only now, or a second request could overtake the fence.
        viewpoint.bypassed.store(false, Relaxed);
        Ok(())
    }

    /// The revision at which a gateway began, if this resource is in the store that it was read
    /// from. On an idle cluster that spares each resource's first list a wait.
    async fn revision_at_start(&self) -> Result<Option<Revision>, Failure> {
        let scopes = &self.tenants.scopes;
        let Some(began_at) = scopes.began_at() else {
            return Ok(None);
        };
        let before = scopes.own_revision().await?;
        let ours = self.current_revision().await?;
        let after = scopes.own_revision().await?;
        Ok((before..=after).contains(&ours).then_some(began_at))
    }

    /// Fails once another replica may have set its fence. To be asked after a version has been
    /// read, and before it is sent.
    pub(super) fn check_tenure(&self) -> Result<(), corral_api::Status> {
        self.tenants.scopes.check_tenure()
    }

    /// Whether a gateway's rules hide objects from a caller who may list them all.
    fn is_narrower_than_the_server(&self) -> bool {
        let (layout, _) = self.viewpoint.layout();
        (layout.scope.portion()).is_some_and(|portion| !portion.is_everything())
            && (layout.split, layout.reader("")) == (Split::Whole, Reader::Caller)
    }
}
