//! What is kept for each identity, and what remains of it once it has been forgotten.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use corral_api::{GroupResource, Revision, Status, User};
use corral_scope::FAN_OUT;
use corral_upstream::Client;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::{
    fences::Fences,
    recheck,
    scopes::{Followed, Scopes},
    viewpoint::{Topic, Viewpoint},
};
use crate::shared::Limits;

/// Opening a watch costs the server less than a list does.
pub(super) const WATCHES_OPENING: usize = 32;
/// Far longer than the server keeps the events from which a client could resume.
const FORGET_AFTER: Duration = Duration::from_secs(30 * 60);
/// What a view counts for beside its history, which keeps their number small.
const VIEW_BYTES: usize = 32 << 10;

/// Whose views are meant.
#[derive(Clone, PartialEq)]
pub(super) struct Whose {
    /// The user's name with any impersonation, which a client keeps for life.
    pub(super) identity: Arc<str>,
    /// What a gateway's scopes depend on. Its groups can change with a new token.
    pub(super) user: Arc<User>,
}

impl Whose {
    /// Whose limits hold.
    fn payer(&self) -> &str {
        match Limits::payer(&self.user) {
            "" => &self.identity,
            payer => payer,
        }
    }
}

/// One identity, with one set of groups. Its permits are shared by all who have its payer.
pub(super) struct Tenant {
    pub(super) whose: Whose,
    pub(super) lists: Arc<Semaphore>,
    pub(super) watches_opening: Arc<Semaphore>,
    /// Its latest credentials. They are used for reviews only, never for another request's reads.
    reviewer: Mutex<Client>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    viewpoints: HashMap<Topic, Arc<Viewpoint>>,
    /// For each resource, the highest version that a view now dropped may have handed out.
    dropped: HashMap<GroupResource, Revision>,
}

impl Memory {
    /// Drops the views that no request holds, and that have been idle for `age`.
    fn drop_idle(&mut self, age: Duration) {
        self.viewpoints.retain(|topic, viewpoint| {
            let idle = Arc::strong_count(viewpoint) == 1 && viewpoint.idle_time() >= age;
            if idle {
                let high = self.dropped.entry(topic.resource.clone()).or_default();
                *high = viewpoint.with(|history| history.high()).max(*high);
            }
            !idle
        });
    }

    fn footprint(&self) -> usize {
        let each = |view: &Arc<Viewpoint>| VIEW_BYTES + view.with(|history| history.footprint());
        self.viewpoints
            .values()
            .map(each)
            .sum::<usize>()
            .max(VIEW_BYTES)
    }

    /// The highest version of `topic` that was handed out here.
    fn high(&self, topic: &Topic) -> Option<Revision> {
        let view = self.viewpoints.get(topic);
        (view.map(|view| view.with(|history| history.high())))
            .max(self.dropped.get(&topic.resource).copied())
    }
}

impl Tenant {
    pub(super) fn reviewer(&self) -> Client {
        self.reviewer.lock().clone()
    }

    pub(super) fn watched(&self) -> Vec<Arc<Viewpoint>> {
        let memory = self.memory.lock();
        let watched = memory.viewpoints.values().filter(|view| view.is_watched());
        watched.cloned().collect()
    }
}

/// Every identity that has read a view lately.
pub(super) struct Tenants {
    pub(super) scopes: Scopes,
    pub(super) fences: Fences,
    pub(super) recheck_interval: Duration,
    drain: CancellationToken,
    /// By payer.
    tenants: Mutex<HashMap<String, Vec<Arc<Tenant>>>>,
}

impl Tenants {
    pub(super) fn new(
        scopes: Scopes,
        recheck_interval: Duration,
        has_past: bool,
        drain: CancellationToken,
    ) -> Arc<Self> {
        Arc::new(Self {
            scopes,
            fences: Fences::new(has_past),
            recheck_interval,
            drain,
            tenants: Mutex::default(),
        })
    }

    /// The state of somebody who has just called with `client`, for one view.
    pub(super) fn enter(
        self: &Arc<Self>,
        whose: &Whose,
        client: &Client,
        topic: Topic,
    ) -> Result<(Arc<Tenant>, Arc<Viewpoint>), Status> {
        if let Some(limit) = self.scopes.memory_limit() {
            self.check_memory(whose.payer(), limit)?;
        }
        let mut tenants = self.tenants.lock();
        let kin = tenants.entry(whose.payer().to_owned()).or_default();
        let known = kin.iter().find(|tenant| tenant.whose == *whose);
        let tenant = known.cloned().unwrap_or_else(|| {
            kin.push(self.welcome(whose, client, kin.first()));
            kin[kin.len() - 1].clone()
        });
        // A client whose groups have changed brings a version from another scope.
        let others = kin
            .iter()
            .filter(|t| t.whose.identity == whose.identity && t.whose.user != whose.user);
        let elsewhere = others.filter_map(|t| t.memory.lock().high(&topic)).max();
        *tenant.reviewer.lock() = client.clone();
        let mut memory = tenant.memory.lock();
        let dropped = memory.dropped.get(&topic.resource).copied();
        let viewpoint = memory.viewpoints.entry(topic.clone()).or_insert_with(|| {
            let scope = Followed::new(self.scopes.clone(), whose.user.clone());
            let viewpoint = Viewpoint::new(topic, scope);
            viewpoint.with(|history| history.inherit(dropped.unwrap_or_default()));
            viewpoint.into()
        });
        if let Some(high) = elsewhere {
            viewpoint.with(|history| history.inherit(high));
        }
        Ok((tenant.clone(), viewpoint.clone()))
    }

    /// The highest version of `resource` that any view has handed to this identity.
    pub(super) fn handed_to(&self, whose: &Whose, resource: &GroupResource) -> Option<Revision> {
        let highs = self.of_identity(whose).into_iter().filter_map(|tenant| {
            let memory = tenant.memory.lock();
            let topics = memory.viewpoints.keys().filter(|t| t.resource == *resource);
            topics.filter_map(|topic| memory.high(topic)).max()
        });
        highs.max()
    }

    /// Notes that this identity reads `resource` from the server, past any view that it had.
    pub(super) fn note_bypass(&self, whose: &Whose, resource: &GroupResource) {
        for tenant in self.of_identity(whose) {
            let memory = tenant.memory.lock();
            let views = memory.viewpoints.values();
            for view in views.filter(|view| view.topic.resource == *resource) {
                view.bypassed.store(true, Relaxed);
            }
        }
    }

    /// One for each set of groups that the identity has had.
    fn of_identity(&self, whose: &Whose) -> Vec<Arc<Tenant>> {
        let tenants = self.tenants.lock();
        let kin = tenants.get(whose.payer()).into_iter().flatten();
        let own = kin.filter(|tenant| tenant.whose.identity == whose.identity);
        own.cloned().collect()
    }

    /// 429 if the views of `payer` take more than `limit` bytes, even without those that are idle.
    fn check_memory(&self, payer: &str, limit: usize) -> Result<(), Status> {
        let kin = self.tenants.lock().get(payer).cloned().unwrap_or_default();
        let fits = || {
            kin.iter()
                .map(|t| t.memory.lock().footprint())
                .sum::<usize>()
                <= limit
        };
        let fits_without = |age| {
            kin.iter().for_each(|t| t.memory.lock().drop_idle(age));
            fits()
        };
        if fits()
            || [Duration::from_secs(60), Duration::ZERO]
                .into_iter()
                .any(fits_without)
        {
            return Ok(());
        }
        Err(Limits::exceeded(payer, "ledgerMiB", limit >> 20))
    }

    fn welcome(
        self: &Arc<Self>,
        whose: &Whose,
        client: &Client,
        kin: Option<&Arc<Tenant>>,
    ) -> Arc<Tenant> {
        let permits = |count| Arc::new(Semaphore::new(count));
        let tenant = Arc::new(Tenant {
            whose: whose.clone(),
            lists: kin.map_or_else(|| permits(FAN_OUT), |kin| kin.lists.clone()),
            watches_opening: kin.map_or_else(
                || permits(WATCHES_OPENING),
                |kin| kin.watches_opening.clone(),
            ),
            reviewer: client.clone().into(),
            memory: Mutex::default(),
        });
        let checks = recheck::run(self.clone(), tenant.clone());
        tokio::spawn(self.drain.clone().run_until_cancelled_owned(checks));
        tenant
    }

    /// Drops the views that have long been idle. True if that was the last of the tenant.
    pub(super) fn forget_idle(&self, tenant: &Arc<Tenant>) -> bool {
        let mut tenants = self.tenants.lock();
        let mut memory = tenant.memory.lock();
        memory.drop_idle(FORGET_AFTER);
        if !memory.viewpoints.is_empty() {
            return false;
        }
        for (resource, high) in &memory.dropped {
            self.fences.claim(resource, *high);
        }
        if let Some(kin) = tenants.get_mut(tenant.whose.payer()) {
            kin.retain(|other| !Arc::ptr_eq(other, tenant));
            if kin.is_empty() {
                tenants.remove(tenant.whose.payer());
            }
        }
        true
    }
}
