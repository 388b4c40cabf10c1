//! What the proxy does around one merge: its upstream watches, and the lists for joins and departures.

use std::{collections::BTreeMap, time::Duration};

use corral_api::{Revision, Status};
use fastrand::Rng;

use super::store::{Event, NAMESPACES, Store};
use crate::{Arrival, Delivered, History, Inclusion, Positions, Reshape, WatchMerge};

pub(crate) struct Driver {
    pub(crate) merge: WatchMerge<Event>,
    /// Each open upstream watch's namespace, unless it is cluster-wide, and how far it has sent.
    pub(crate) upstreams: BTreeMap<usize, (Option<usize>, Revision)>,
    /// The reshapes that it has begun. It takes no event until they are done.
    pending: Vec<Reshape>,
    pub(crate) delivered: BTreeMap<String, Delivered>,
}

impl Driver {
    /// `shards` is `[""]` for a filtered stream.
    pub(crate) fn open(
        history: &mut History,
        shards: &[String],
        positions: &Positions,
        window: Duration,
    ) -> Self {
        let mut merge = WatchMerge::open(history, "", shards, positions, window);
        let mut upstreams = BTreeMap::new();
        for (number, shard) in shards.iter().enumerate() {
            if history.inclusion(shard) == Some(Inclusion::Suspended) {
                merge.suspend(number);
            } else {
                merge.set_connected(number, true);
                upstreams.insert(number, (shard.parse().ok(), positions.start(shard)));
            }
        }
        Self {
            merge,
            upstreams,
            pending: Vec::new(),
            delivered: BTreeMap::new(),
        }
    }

    /// Takes one step towards the view. False if there was none to take.
    pub(crate) fn reshape(
        &mut self,
        history: &History,
        store: &Store,
        may_list: impl Fn(usize) -> bool,
        now: Duration,
    ) -> Result<bool, Status> {
        let Some(reshape) = self.pending.pop() else {
            self.pending = self.merge.reshapes(history)?;
            return Ok(!self.pending.is_empty());
        };
        let shard = reshape.shard().to_owned();
        let namespace = shard.parse().expect("a number");
        self.upstreams.retain(|_, (of, _)| *of != Some(namespace));
        let mut list = |revision, adds| {
            let objects = store.replay(namespace, revision, adds);
            let delivered = self.delivered.entry(shard.clone()).or_default();
            objects
                .iter()
                .for_each(|object| delivered.add(object.revision));
            may_list(namespace)
                .then_some(objects)
                .ok_or_else(|| Status::expired("forbidden"))
        };
        let opened = match reshape {
            Reshape::Join(_, joined) => {
                let objects = list(store.revision, true)?;
                let number = self
                    .merge
                    .join((shard, joined), store.revision, objects, now);
                number.map(|number| (number, store.revision))
            }
            Reshape::Leave(_, at) => {
                let objects = list(at, false)?;
                self.merge.leave(&shard, objects, now);
                self.merge.bookmark_at(store.revision, now);
                None
            }
            Reshape::Suspend(_) => None,
            Reshape::Resume(_, number, from) => {
                self.delivered.insert(shard, Delivered::UNKNOWN);
                Some((number, from))
            }
        };
        if let Some((number, from)) = opened {
            self.merge.set_connected(number, true);
            self.upstreams.insert(number, (Some(namespace), from));
        }
        Ok(true)
    }

    /// Delivers the next event of the `nth` upstream watch, or a bookmark. False if it has none.
    pub(crate) fn feed(
        &mut self,
        nth: usize,
        store: &Store,
        rng: &mut Rng,
        now: Duration,
    ) -> Result<bool, Status> {
        let upstream = self.upstreams.iter_mut().nth(nth);
        let Some((&number, (only, sent))) = upstream.filter(|_| self.pending.is_empty()) else {
            return Ok(false);
        };
        let namespaces = only.map_or(0..NAMESPACES, |one| one..one + 1);
        let next = namespaces
            .filter_map(|n| Some((store.after(n, *sent)?, n)))
            .min();
        let quiet_until = next.map_or(store.revision, |(next, _)| Revision(next.0 - 1));
        let (revision, arrival) = match next {
            _ if quiet_until > *sent && rng.u8(..3) == 0 => (quiet_until, Arrival::Bookmark),
            Some((revision, namespace)) => {
                let event = Event {
                    namespace,
                    revision,
                    replayed: None,
                };
                match self.merge.shows(&namespace.to_string(), revision) {
                    Some(true) => (revision, Arrival::Event(event, 1)),
                    _ => (revision, Arrival::Filtered),
                }
            }
            None => return Ok(false),
        };
        *sent = revision;
        self.merge
            .handle(number, revision, arrival, now)
            .map(|()| true)
    }

    /// Follows the view, and takes every event that upstream has.
    pub(crate) fn catch_up(
        &mut self,
        history: &History,
        (store, rng): (&Store, &mut Rng),
        may_list: impl Fn(usize) -> bool,
        now: Duration,
    ) -> Result<(), Status> {
        while self.reshape(history, store, &may_list, now)? {}
        for nth in 0..self.upstreams.len() {
            while self.feed(nth, store, rng, now)? {}
        }
        Ok(())
    }
}
