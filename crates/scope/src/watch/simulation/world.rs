//! The proxy between the store and its clients, and the faults that befall it.

use std::{collections::VecDeque, time::Duration};

use corral_api::Revision;
use fastrand::Rng;

use super::{
    client::Client,
    store::{Event, NAMESPACES, Store},
};
use crate::watch::{Arrival, History, Membership, Output, WatchMerge};

const CLIENTS: usize = 3;
const STEPS: usize = 500;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Faults {
    All,
    /// Clients are cut off, but lanes keep pace with each other and nothing is forgotten.
    CutsOnly,
}

#[derive(Default)]
pub(super) struct Tally {
    pub(super) cuts: u64,
    pub(super) expiries: u64,
    pub(super) events: u64,
    pub(super) events_after_resume: u64,
}

/// One watch request, which lives on for a while after its client has gone.
struct Stream {
    client: Option<usize>,
    resumed: bool,
    merge: WatchMerge<Event>,
    /// Each lane's namespace, and the version up to which upstream has sent.
    lanes: Vec<(usize, Revision)>,
    /// Written and not yet read; `None` is the 410 that ends it.
    wire: VecDeque<Option<Output<Event>>>,
    ended: bool,
}

pub(super) struct World {
    rng: Rng,
    faults: Faults,
    now: Duration,
    window: Duration,
    store: Store,
    scope: Vec<usize>,
    history: History,
    /// Each client's cache, if it has one, and whether it was cut since it listed.
    clients: [Option<(Client, bool)>; CLIENTS],
    streams: Vec<Stream>,
    tally: Tally,
}

impl World {
    pub(super) fn run(seed: u64, faults: Faults) -> Result<Tally, String> {
        let mut rng = Rng::with_seed(seed);
        let mut world = Self {
            window: Duration::from_millis(rng.u64(..30)),
            rng,
            faults,
            now: Duration::ZERO,
            store: Store::new(),
            scope: (0..NAMESPACES - 1).collect(),
            history: History::default(),
            clients: Default::default(),
            streams: Vec::new(),
            tally: Tally::default(),
        };
        world.start_proxy(Revision::default());
        (0..STEPS).try_for_each(|_| world.step())?;
        world.heal()?;
        Ok(world.tally)
    }

    fn step(&mut self) -> Result<(), String> {
        self.now += Duration::from_millis(self.rng.u64(..4));
        let (client, namespace) = (self.rng.usize(..CLIENTS), self.rng.usize(..=NAMESPACES));
        let stream = self.rng.choice(0..self.streams.len());
        match (self.rng.u32(..400), stream, self.faults) {
            (0..40, ..) => self.store.write(namespace),
            (40..100, ..) => self.connect(client),
            (100..240, Some(stream), Faults::All) => self.feed_one_lane(stream, namespace),
            (100..240, Some(stream), Faults::CutsOnly) => self.catch_up(stream),
            (240..360, Some(stream), _) => self.read(stream)?,
            (360..382, Some(stream), _) => self.cut(stream),
            (382..396, Some(stream), _) if self.streams[stream].client.is_none() => {
                self.close(stream)
            }
            (396, _, Faults::All) => self.restart(),
            (397, _, Faults::All) if namespace < NAMESPACES => self.toggle(namespace),
            _ => {}
        }
        Ok(())
    }

    fn start_proxy(&mut self, fence: Revision) {
        self.history = History::default();
        self.history.inherit(fence);
        if self.faults == Faults::All && self.rng.bool() {
            self.history.steps = Some(self.rng.usize(..40));
        }
        self.align();
    }

    fn parts(&self) -> Vec<String> {
        self.scope.iter().map(ToString::to_string).collect()
    }

    fn align(&mut self) {
        for part in self.history.align(Membership::Parts(&self.parts())) {
            self.history.observe(&part, true);
        }
    }

    /// `kill -9`: whatever was on the wire is lost, and no stream says goodbye.
    fn restart(&mut self) {
        self.streams.clear();
        self.start_proxy(self.store.revision);
    }

    fn toggle(&mut self, namespace: usize) {
        self.scope = (0..NAMESPACES)
            .filter(|n| self.scope.contains(n) != (*n == namespace))
            .collect();
        self.align();
        // A GET's version promises the changes after it, in whatever the scope is by then.
        for client in 0..CLIENTS {
            if self.clients[client]
                .take_if(|(cache, _)| cache.from_get)
                .is_some()
            {
                self.streams.retain(|stream| stream.client != Some(client));
            }
        }
    }

    fn connect(&mut self, client: usize) {
        if self
            .streams
            .iter()
            .any(|stream| stream.client == Some(client))
        {
            return;
        }
        let Some((cache, resumed)) = &self.clients[client] else {
            return self.list(client);
        };
        let Ok(positions) = self.history.resume("", cache.last) else {
            return self.expire(client);
        };
        let parts = self.parts();
        let mut merge = WatchMerge::open(&mut self.history, "", &parts, &positions, self.window);
        (0..parts.len()).for_each(|lane| merge.set_connected(lane, true));
        let lanes = self
            .scope
            .iter()
            .zip(&parts)
            .map(|(n, part)| (*n, positions.start(part)))
            .collect();
        let (client, resumed) = (Some(client), *resumed);
        self.streams.push(Stream {
            client,
            resumed,
            merge,
            lanes,
            wire: VecDeque::new(),
            ended: false,
        });
    }

    /// Gives the client a version: from a list, which may be stale or at the fence, or from a GET.
    fn list(&mut self, client: usize) {
        let age = if self.rng.bool() {
            0
        } else {
            self.rng.u64(..self.store.revision.0.min(6))
        };
        let (revision, from_get) = (Revision(self.store.revision.0 - age), self.rng.u8(..4) == 0);
        if !from_get {
            self.history.hand_out(revision);
        }
        self.clients[client] = Some((Client::at(revision, &self.scope, from_get), false));
    }

    fn expire(&mut self, client: usize) {
        self.clients[client] = None;
        self.tally.expiries += 1;
    }

    /// Lanes move one at a time and at random, so they stall and overtake each other.
    fn feed_one_lane(&mut self, stream: usize, lane: usize) {
        if lane < self.streams[stream].lanes.len() {
            let connected = self.rng.u8(..20) > 0;
            self.streams[stream].merge.set_connected(lane, connected);
            if connected {
                self.feed(stream, lane);
            }
        }
        self.write(stream);
    }

    fn catch_up(&mut self, stream: usize) {
        for lane in 0..self.streams[stream].lanes.len() {
            while self.feed(stream, lane) {}
        }
        self.write(stream);
    }

    /// Delivers the lane's next event, or a bookmark. False once the lane is up to date.
    fn feed(&mut self, stream: usize, lane: usize) -> bool {
        let stream = &mut self.streams[stream];
        let (namespace, sent) = &mut stream.lanes[lane];
        let next = self.store.after(*namespace, *sent);
        let quiet_until = next.map_or(self.store.revision, |next| Revision(next.0 - 1));
        let (revision, arrival) = match next {
            _ if quiet_until > *sent && self.rng.u8(..3) == 0 => (quiet_until, Arrival::Bookmark),
            Some(revision) => (
                revision,
                Arrival::Event(
                    Event {
                        namespace: *namespace,
                        revision,
                    },
                    1,
                ),
            ),
            None => return false,
        };
        *sent = revision;
        if !stream.ended
            && stream
                .merge
                .handle(lane, revision, arrival, self.now)
                .is_err()
        {
            stream.end();
        }
        true
    }

    fn write(&mut self, stream: usize) {
        let stream = &mut self.streams[stream];
        while !stream.ended {
            match stream.merge.poll(&mut self.history, self.now) {
                Ok(Some(output)) => stream.wire.push_back(Some(output)),
                Ok(None) => break,
                Err(_) => stream.end(),
            }
        }
    }

    fn read(&mut self, index: usize) -> Result<(), String> {
        let stream = &mut self.streams[index];
        let (Some(client), Some(frame)) = (stream.client, stream.wire.pop_front()) else {
            return Ok(());
        };
        let (Some(output), Some((cache, _))) = (frame, &mut self.clients[client]) else {
            self.close(index);
            self.expire(client);
            return Ok(());
        };
        if matches!(output, Output::Event(_)) {
            self.tally.events += 1;
            self.tally.events_after_resume += u64::from(stream.resumed);
        }
        cache.receive(output, &self.store)
    }

    /// The client loses its connection after some prefix. The proxy goes on writing to it.
    fn cut(&mut self, stream: usize) {
        if let Some(client) = self.streams[stream].client.take() {
            self.tally.cuts += 1;
            self.clients[client]
                .iter_mut()
                .for_each(|(_, resumed)| *resumed = true);
        }
    }

    fn close(&mut self, stream: usize) {
        self.streams
            .swap_remove(stream)
            .merge
            .close(&mut self.history);
    }

    /// Stops the faults, and lets each client run until it has a watch with nothing left to say.
    fn heal(&mut self) -> Result<(), String> {
        for client in 0..CLIENTS {
            let settled = (0..200).try_fold(false, |settled, _| {
                Ok::<_, String>(settled || self.settle(client)?)
            })?;
            let (cache, _) = self.clients[client]
                .as_ref()
                .filter(|_| settled)
                .ok_or("a client relists for ever")?;
            cache.check_converged(&self.scope, &self.store)?;
        }
        Ok(())
    }

    fn settle(&mut self, client: usize) -> Result<bool, String> {
        self.store.write(NAMESPACES);
        self.connect(client);
        let own = |world: &Self| {
            world
                .streams
                .iter()
                .position(|stream| stream.client == Some(client))
        };
        let Some(stream) = own(self) else {
            return Ok(false);
        };
        self.catch_up(stream);
        self.now += Duration::from_secs(10);
        self.write(stream);
        while own(self).is_some_and(|stream| !self.streams[stream].wire.is_empty()) {
            self.read(stream)?;
        }
        Ok(own(self).is_some())
    }
}

impl Stream {
    fn end(&mut self) {
        self.ended = true;
        self.wire.push_back(None);
    }
}
