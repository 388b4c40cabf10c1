//! The store, the caller's rights, the scope and three clients, around one process at a time.

use std::{sync::Arc, time::Duration};

use corral_api::{Freshness, Revision};
use fastrand::Rng;

use super::process::{Process, key};
use crate::{
    Epoch, Inclusion, Layout, NamespaceCache, OnForbidden, Output, Policy, Reach, Readable, Served,
    Snapshot, Split, View, ViewSpec,
    watch::simulation::{
        client::Client,
        driver::Driver,
        store::{Event, NAMESPACES, Store},
    },
};

const CLIENTS: usize = 3;
const STEPS: usize = 400;
const ALL: [usize; NAMESPACES] = [0, 1, 2, 3];
const RECHECK: Duration = Duration::from_millis(200);

/// What one client is doing.
enum Activity {
    /// It needs a list, and last saw this version.
    Stale(Option<Revision>),
    /// Its list has been read, and not yet committed.
    Listing(Listing),
    Disconnected(Client),
    Watching(Client, Box<Stream>),
}

struct Listing {
    layout: Arc<Layout>,
    epoch: Epoch,
    readable: Readable,
    revision: Revision,
    is_latest: bool,
}

enum Stream {
    /// The server's events pass through, and it has sent those up to this version.
    Passed(Revision),
    Merged(Box<Driver>),
}

pub(super) struct World {
    rng: Rng,
    now: Duration,
    store: Store,
    on_forbidden: OnForbidden,
    scope: [bool; NAMESPACES],
    rights: [bool; NAMESPACES],
    cluster_wide: bool,
    passes: bool,
    spec: Arc<ViewSpec>,
    process: Process,
    served: Served,
    /// The namespaces that a list has held since they joined the scope, by the test's own count.
    listed: [bool; NAMESPACES],
    clients: [Activity; CLIENTS],
    /// How many watches were opened that pass through, that are filtered, and that have shards.
    resumes: [u64; 3],
}

impl World {
    pub(super) fn run(seed: u64) -> Result<[u64; 3], String> {
        let mut rng = Rng::with_seed(seed);
        let mut store = Store::new();
        store.write(NAMESPACES);
        let mut world = Self {
            on_forbidden: [OnForbidden::Fail, OnForbidden::Skip][rng.usize(..2)],
            cluster_wide: rng.bool(),
            rng,
            now: Duration::ZERO,
            process: Process::start(false, store.revision),
            store,
            scope: [true, true, true, false],
            rights: [true, true, false, true],
            passes: false,
            spec: Arc::default(),
            served: Served::default(),
            listed: [false; NAMESPACES],
            clients: [(); CLIENTS].map(|()| Activity::Stale(None)),
            resumes: [0; 3],
        };
        world.publish();
        (0..STEPS).try_for_each(|_| world.step())?;
        world.heal()?;
        Ok(world.resumes)
    }

    fn step(&mut self) -> Result<(), String> {
        self.now += Duration::from_millis(self.rng.u64(..8));
        let (client, namespace) = (self.rng.usize(..CLIENTS), self.rng.usize(..NAMESPACES));
        match self.rng.u32(..200) {
            0..30 => self.store.write(namespace),
            30..160 => return self.advance(client),
            160..180 => self.cut(client),
            180..186 => self.recheck(),
            186..189 => self.rights[namespace] ^= true,
            189..191 => self.cluster_wide ^= true,
            191..194 => {
                self.scope[namespace] ^= true;
                self.publish();
            }
            194..197 => self.toggle_pass_through(),
            197 => self.restart(true),
            198 => self.restart(false),
            _ => self.forget(),
        }
        Ok(())
    }

    /// Makes the spec anew. A view that passes through has nothing left to merge.
    fn publish(&mut self) {
        let policy = Policy {
            namespaces: vec!["*".parse().unwrap()],
            namespace_selector: Some("in".parse().unwrap()),
            on_forbidden: self.on_forbidden,
            ..Policy::default()
        };
        let chosen = ALL.map(|n| self.scope[n] && !self.passes);
        let labelled = |n: usize| (n.to_string(), [("in".to_owned(), String::new())].into());
        let cache = NamespaceCache {
            labels: ALL
                .into_iter()
                .filter(|n| chosen[*n])
                .map(labelled)
                .collect(),
            ..NamespaceCache::default()
        };
        let snapshot = Snapshot::new(policy, &cache);
        self.served.follow(&snapshot);
        self.listed = ALL.map(|n| self.listed[n] && chosen[n]);
        let spec = (!self.passes).then(|| ViewSpec::of_scope(snapshot.into()));
        self.spec = spec.unwrap_or_default().into();
        if self.is_watched() {
            self.process.merged.layout(&self.spec, self.now);
        }
    }

    fn is_watched(&self) -> bool {
        (self.clients.iter()).any(|client| matches!(client, Activity::Watching(..)))
    }

    fn toggle_pass_through(&mut self) {
        self.passes ^= true;
        self.publish();
        for client in 0..CLIENTS {
            if matches!(&self.clients[client], Activity::Watching(_, stream) if matches!(**stream, Stream::Passed(_)))
            {
                self.cut(client);
            }
        }
    }

    fn restart(&mut self, keeps_folder: bool) {
        self.hang_up();
        self.process = Process::start(keeps_folder, self.store.revision);
        if !keeps_folder {
            (self.served, self.listed) = Default::default();
            // Without this write, a new client's list and an old client's version would be alike.
            self.store.write(NAMESPACES);
        }
    }

    /// An identity is forgotten only long after its last request, when the server has compacted
    /// whatever it gave directly.
    fn forget(&mut self) {
        if self.process.passed.passes() == 0 {
            self.hang_up();
            let process =
                std::mem::replace(&mut self.process, Process::start(true, Revision::ORIGIN));
            self.process = process.forget();
        }
    }

    fn hang_up(&mut self) {
        for client in 0..CLIENTS {
            self.cut(client);
        }
    }

    fn cut(&mut self, client: usize) {
        self.clients[client] =
            match std::mem::replace(&mut self.clients[client], Activity::Stale(None)) {
                Activity::Watching(cache, stream) => {
                    self.close(&stream);
                    Activity::Disconnected(cache)
                }
                Activity::Listing(_) => Activity::Stale(None),
                other => other,
            };
    }

    fn close(&mut self, stream: &Stream) {
        if let Stream::Merged(driver) = stream {
            driver.merge.close(&mut self.process.merged.history);
        }
    }

    fn learn_reach(&mut self, max_age: Duration) {
        if self
            .process
            .merged
            .needs_reach(&self.spec, max_age, self.now)
        {
            let reach = if self.cluster_wide {
                Reach::Cluster
            } else {
                Reach::Shards
            };
            self.process.merged.set_reach(reach, self.now);
        }
    }

    fn may_read(&self, shard: &str) -> bool {
        self.cluster_wide || shard.parse().is_ok_and(|n: usize| self.rights[n])
    }

    fn recheck(&mut self) {
        self.learn_reach(Duration::ZERO);
        let (layout, _) = self.process.merged.layout(&self.spec, self.now);
        for shard in layout.shards.iter() {
            let is_required = self.requires(&layout, shard);
            let (may_read, state) = (self.may_read(shard), &mut self.process.merged);
            match (state.inclusion(shard), may_read) {
                (Some(Inclusion::Untried), _) => {}
                (_, true) => state.observe(shard, Inclusion::Included, self.now),
                (_, false) => state.revoke(&layout, shard, is_required, self.now),
            }
        }
    }

    fn requires(&self, layout: &Layout, shard: &str) -> bool {
        (self.served).requires("me", &key(View::Namespaced), layout, shard)
    }

    /// What the server says to each shard. `None` if that fails the whole read.
    fn ask(&mut self, layout: &Layout) -> Option<Readable> {
        let readable =
            Readable::from_iter(layout.shards.iter().map(|s| (s.clone(), self.may_read(s))));
        let fails = self
            .served
            .misses("me", &key(View::Namespaced), layout, &readable)
            || (!readable.is_empty() && !readable.values().any(|allowed| *allowed));
        if fails {
            self.learn_reach(Duration::ZERO);
        }
        (!fails).then_some(readable)
    }

    fn enter(&mut self, named: Option<Revision>) -> (Arc<Layout>, Epoch) {
        if !self.passes {
            self.learn_reach(RECHECK);
        }
        (self.process).enter(
            self.passes,
            &self.spec,
            (named, self.store.revision),
            self.now,
        )
    }

    fn advance(&mut self, client: usize) -> Result<(), String> {
        self.clients[client] =
            match std::mem::replace(&mut self.clients[client], Activity::Stale(None)) {
                Activity::Stale(last) => self.list(last).unwrap_or(Activity::Stale(last)),
                Activity::Listing(listing) => self.commit(&listing)?,
                Activity::Disconnected(cache) => match self.resume(cache.last) {
                    Some(stream) => Activity::Watching(cache, stream.into()),
                    None => Activity::Stale(Some(cache.last)),
                },
                Activity::Watching(mut cache, mut stream) => {
                    match self.deliver(&mut cache, &mut stream)? {
                        true => Activity::Watching(cache, stream),
                        false => {
                            self.close(&stream);
                            Activity::Stale(Some(cache.last))
                        }
                    }
                }
            };
        Ok(())
    }

    fn list(&mut self, last: Option<Revision>) -> Option<Activity> {
        let ((layout, epoch), present) = (self.enter(last), self.store.revision);
        if self.passes {
            self.cluster_wide.then_some(())?;
            self.process.passed.hand_out_list(&layout, present, true);
            self.process.passed.count_pass();
            return Some(Activity::Disconnected(Client::at(present, &ALL, false)));
        }
        let freshness = (self.process.merged)
            .list_freshness("", last.map_or(Freshness::Any, Freshness::AtLeast));
        let oldest = match freshness {
            _ if layout.shards.is_empty() => Revision::ORIGIN,
            Freshness::Latest => present,
            Freshness::Any => Revision(present.0.saturating_sub(3).max(2)),
            Freshness::AtLeast(named) | Freshness::Exact(named) => named,
        };
        let newest = if layout.shards.is_empty() {
            oldest
        } else {
            present
        };
        Some(Activity::Listing(Listing {
            readable: self.ask(&layout)?,
            revision: Revision(self.rng.u64(oldest.0..=newest.0)),
            is_latest: freshness == Freshness::Latest,
            layout,
            epoch,
        }))
    }

    fn commit(&mut self, listing: &Listing) -> Result<Activity, String> {
        let Listing {
            layout, readable, ..
        } = listing;
        if self
            .served
            .misses("me", &key(View::Namespaced), layout, readable)
            || !self
                .process
                .merged
                .commit(layout, listing.epoch, readable, self.now)
        {
            return Ok(Activity::Stale(None));
        }
        self.process
            .merged
            .hand_out_list(layout, listing.revision, listing.is_latest);
        let shards = readable.iter().filter(|(_, allowed)| **allowed);
        (self.served).record(
            "me",
            &key(View::Namespaced),
            layout,
            shards.map(|(shard, _)| &**shard),
        );
        let is_shown = |n: &usize| match layout.split {
            Split::Whole => layout.spec.contains(&n.to_string()),
            _ => readable.get(&n.to_string()) == Some(&true),
        };
        let shown = Vec::from_iter(ALL.into_iter().filter(is_shown));
        // A list that began before a change of scope is of the earlier scope.
        if Arc::ptr_eq(&layout.spec, &self.spec) {
            for n in ALL {
                if self.on_forbidden == OnForbidden::Fail && self.listed[n] && !shown.contains(&n) {
                    return Err(format!("a list dropped namespace {n}"));
                }
                self.listed[n] |= shown.contains(&n);
            }
        }
        Ok(Activity::Disconnected(Client::at(
            listing.revision,
            &shown,
            false,
        )))
    }

    fn resume(&mut self, from: Revision) -> Option<Stream> {
        let (layout, epoch) = self.enter(Some(from));
        if self.passes {
            self.process
                .passed
                .resume(&layout, "", from)
                .ok()
                .filter(|_| self.cluster_wide)?;
            self.process.passed.count_pass();
            self.resumes[0] += 1;
            return Some(Stream::Passed(from));
        }
        let positions = self.process.merged.resume(&layout, "", from).ok()?;
        let mut shards = Vec::new();
        for shard in layout
            .shards
            .iter()
            .filter(|s| s.is_empty() || positions.has(s))
        {
            let (may_read, is_required) = (self.may_read(shard), self.requires(&layout, shard));
            let state = &mut self.process.merged;
            let is_untried = state.inclusion(shard) == Some(Inclusion::Untried);
            match may_read {
                true => state.observe(shard, Inclusion::Included, self.now),
                false if is_untried && is_required => return None,
                false => state.revoke(&layout, shard, is_required, self.now),
            }
            if may_read || !is_untried {
                shards.push(shard.clone());
            }
        }
        let history = &mut self.process.merged.history;
        history.check(epoch).ok()?;
        self.resumes[if layout.split == Split::Whole { 1 } else { 2 }] += 1;
        Some(Stream::Merged(Box::new(Driver::open(
            history,
            &shards,
            &positions,
            Duration::ZERO,
        ))))
    }

    /// Takes one step of a stream. False if it ends with 410.
    fn deliver(&mut self, cache: &mut Client, stream: &mut Stream) -> Result<bool, String> {
        let driver = match stream {
            Stream::Merged(driver) => driver,
            Stream::Passed(sent) => {
                let next = |n| Some((self.store.after(n, *sent)?, n));
                if let Some((revision, namespace)) = ALL.into_iter().filter_map(next).min() {
                    *sent = revision;
                    let event = Event {
                        namespace,
                        revision,
                        replayed: None,
                    };
                    cache.receive(Output::Event(event), &self.store)?;
                }
                return Ok(true);
            }
        };
        let history = &mut self.process.merged.history;
        let may_list = |n: usize| self.cluster_wide || self.rights[n];
        let step = match self.rng.usize(..=driver.upstreams.len()).checked_sub(1) {
            Some(nth) => driver.feed(nth, &self.store, &mut self.rng, self.now),
            None => driver.reshape(history, &self.store, may_list, self.now),
        };
        while step.is_ok() {
            match driver.merge.poll(history, self.now) {
                Ok(Some(output)) => cache.receive(output, &self.store)?,
                Ok(None) => return Ok(true),
                Err(_) => break,
            }
        }
        Ok(false)
    }

    /// Stops the faults, and gives the caller the rights without which a list would fail.
    fn heal(&mut self) -> Result<(), String> {
        self.cluster_wide |= self.passes;
        self.rights =
            ALL.map(|n| self.rights[n] || n == 0 || self.on_forbidden == OnForbidden::Fail);
        self.scope[0] = true;
        self.publish();
        for _ in 0..150 {
            self.store.write(NAMESPACES);
            self.recheck();
            (0..CLIENTS).try_for_each(|client| self.advance(client))?;
        }
        let is_shown = |n: &usize| self.passes || (self.scope[*n] && self.may_read(&n.to_string()));
        let expected = Vec::from_iter(ALL.into_iter().filter(is_shown));
        for activity in std::mem::replace(
            &mut self.clients,
            [(); CLIENTS].map(|()| Activity::Stale(None)),
        ) {
            let Activity::Watching(mut cache, mut stream) = activity else {
                return Err("a client lists for ever".into());
            };
            for _ in 0..400 {
                self.deliver(&mut cache, &mut stream)?;
            }
            cache.check_converged(&expected, &self.store)?;
        }
        Ok(())
    }
}
