//! Merged lists: one snapshot of many shards, in the server's order, a page at a time.
//!
//! A *shard* is what one upstream list covers: a namespace, one named object, or the whole cluster.
//! The first shard to answer fixes the revision, and every other shard is read at exactly that one.
//! A list with no limit is read in pages all the same, so that it can be passed on as it comes.

mod appetite;
mod store;
#[cfg(test)]
mod tests;
mod token;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use corral_api::{Encoding, Freshness, ListOptions, Revision, Status};
use corral_wire::Page;

use self::{
    appetite::Appetite,
    store::Store,
    token::{Position, Token},
};
use crate::view::spec::ViewSpec;

/// The most shards that one list reads at once.
pub const FAN_OUT: usize = 16;
/// The least that is read at a time where much of it may be filtered away.
const FILTERED_CHUNK: usize = 500;

/// What a merged list is made of.
#[derive(Debug, Clone)]
pub struct Shards {
    /// The shards' names, in the order of their objects.
    pub names: Arc<[String]>,
    /// If given, only the objects in this view are kept.
    pub filter: Option<Arc<ViewSpec>>,
    /// Changes when the scope does, which ends the paging of a list.
    pub digest: u64,
    /// Whether the answers' memory is counted. Their items are then not copied, as copies would not be.
    pub counted: bool,
}

/// An upstream list that the merge needs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fetch {
    /// Which of [`Shards::names`].
    pub shard: usize,
    /// How to read it.
    pub options: ListOptions,
}

/// The state of one page of a merged list. [Poll](Self::poll_fetch) it for requests, and
/// [hand](Self::handle) it their answers in any order, until it [is done](Self::is_done).
#[derive(Debug)]
pub struct ListMerge {
    shards: Shards,
    limit: Option<usize>,
    pin: Pin,
    /// The first shard whose items are not all in `merged`, and how far it has been taken.
    head: usize,
    position: Position,
    waiting: BTreeSet<usize>,
    in_flight: usize,
    /// Answers that wait for their turn; `None` for a shard that is left out.
    answers: BTreeMap<usize, Option<Page>>,
    appetite: Appetite,
    merged: Option<Page>,
    store: Store,
    full: bool,
}

#[derive(Debug, Clone, Copy)]
enum Pin {
    /// No shard has answered yet.
    Open(Freshness),
    At(Revision),
    /// The server has no numeric versions, so its answers are just put end to end.
    Opaque(Freshness),
}

impl ListMerge {
    /// Starts on a page. Refuses a continue token that is not ours, or is of another scope.
    pub fn new(shards: Shards, options: &ListOptions) -> Result<Self, Status> {
        let token = options
            .continue_token
            .as_deref()
            .map(|text| Token::read(text, &shards))
            .transpose()?;
        let (pin, head, position) = match (token, options.freshness) {
            (Some(token), _) => (Pin::At(token.revision), token.shard, token.position),
            (None, Freshness::Exact(revision)) => (Pin::At(revision), 0, Position::default()),
            (None, freshness) => (Pin::Open(freshness), 0, Position::default()),
        };
        Ok(Self {
            waiting: (head..shards.names.len()).collect(),
            shards,
            limit: options.limit,
            pin,
            head,
            position,
            in_flight: 0,
            answers: BTreeMap::new(),
            appetite: Appetite::default(),
            merged: None,
            store: Store::default(),
            full: false,
        })
    }

    /// The next request to make, if one should be made now.
    pub fn poll_fetch(&mut self) -> Option<Fetch> {
        let shard = *self.waiting.first()?;
        if self.full || self.in_flight >= FAN_OUT || shard - self.head >= self.lookahead() {
            return None;
        }
        if shard != self.head && !self.appetite.has_room(self.in_flight) {
            return None;
        }
        self.waiting.remove(&shard);
        self.in_flight += 1;
        let position = if shard == self.head {
            self.position.clone()
        } else {
            Position::default()
        };
        let freshness = match self.pin {
            // An upstream token carries its own revision.
            _ if position.upstream.is_some() => Freshness::Latest,
            Pin::At(revision) => Freshness::Exact(revision),
            Pin::Open(freshness) | Pin::Opaque(freshness) => freshness,
        };
        let limit = match (self.limit, self.pin) {
            (Some(limit), _) if self.shards.filter.is_some() => Some(limit.max(FILTERED_CHUNK)),
            (Some(limit), _) => Some(limit.saturating_add(position.skip as usize)),
            // The server ignores a limit beside `resourceVersion=0`.
            (None, Pin::Opaque(_) | Pin::Open(Freshness::Any)) => None,
            (None, _) => Some(self.appetite.limit()),
        };
        Some(Fetch {
            shard,
            options: ListOptions {
                freshness,
                limit,
                continue_token: position.upstream,
            },
        })
    }

    /// Takes the answer to `fetch`: its page, or `None` to leave the shard out.
    pub fn handle(&mut self, fetch: &Fetch, answer: Option<Page>) -> Result<(), Status> {
        self.in_flight -= 1;
        if let Some(page) = &answer
            && !self.fits(fetch, Revision::parse(&page.version))
        {
            self.waiting.insert(fetch.shard);
            return Ok(());
        }
        self.appetite.arrived(answer.as_ref());
        self.answers.insert(fetch.shard, answer);
        while !self.full
            && let Some(answer) = self.answers.remove(&self.head)
        {
            match answer {
                Some(page) => self.take(page)?,
                None => self.advance(),
            }
        }
        Ok(())
    }

    /// Whether the page is complete. Requests still in flight are then of no use.
    pub fn is_done(&self) -> bool {
        self.full || self.head == self.shards.names.len()
    }

    /// How many bytes of items are in their final place, and have not been [drained](Self::drain).
    pub fn ready_bytes(&self) -> usize {
        self.store.bytes()
    }

    /// The encoding of the answers, once one is in its place.
    pub fn encoding(&self) -> Option<Encoding> {
        Some(self.merged.as_ref()?.shape.encoding)
    }

    /// The shards that may still bring items.
    pub fn shards_left(&self) -> &[String] {
        &self.shards.names[self.head..]
    }

    /// Takes out the items that are ready, at the list's version so far. Only for a list with no limit.
    pub fn drain(&mut self) -> Option<Page> {
        let merged = self.merged.as_mut().filter(|_| self.limit.is_none())?;
        let items = std::mem::take(&mut merged.items);
        let mut page = merged.clone();
        page.items = items;
        page.version = match self.pin {
            Pin::At(revision) => revision.to_string(),
            Pin::Open(_) | Pin::Opaque(_) => String::new(),
        };
        self.store = Store::default();
        Some(page)
    }

    /// The page, less what was drained; `None` if every shard was left out.
    pub fn finish(self) -> Option<Page> {
        let mut page = self.merged?;
        let Pin::At(revision) = self.pin else {
            page.version.clear();
            return Some(page);
        };
        page.version = revision.to_string();
        let token = Token {
            revision,
            shard: self.head,
            position: self.position,
        };
        page.continue_token = self.full.then(|| token.write(&self.shards));
        Some(page)
    }

    /// Whether an answer at `version` belongs to this snapshot. The first one decides.
    fn fits(&mut self, fetch: &Fetch, version: Option<Revision>) -> bool {
        let pinned = matches!(fetch.options.freshness, Freshness::Exact(_))
            || fetch.options.continue_token.is_some();
        match (self.pin, version) {
            (Pin::Open(_), Some(version)) => self.pin = Pin::At(version),
            (Pin::Open(freshness), None) => (self.pin, self.limit) = (Pin::Opaque(freshness), None),
            (Pin::At(revision), _) if !pinned => return version == Some(revision),
            // An aggregated server may ignore `Exact`. From the lowest version, a watch misses nothing.
            (Pin::At(revision), Some(version)) => self.pin = Pin::At(revision.min(version)),
            (Pin::At(_), None) | (Pin::Opaque(_), _) => {}
        }
        true
    }

    /// How many shards, from the head on, are worth reading before the head has answered.
    fn lookahead(&self) -> usize {
        let (answers, items) = self.appetite.seen();
        match (self.pin, self.limit) {
            // Only refusals so far: speed up, though all but one success will be read again.
            (Pin::Open(_), _) => answers + 1,
            (_, None) => usize::MAX,
            (_, Some(_)) if answers == 0 => 1,
            (_, Some(_)) if items == 0 => usize::MAX,
            (_, Some(limit)) => (limit - self.count()).saturating_mul(answers) / items + 2,
        }
    }

    fn count(&self) -> usize {
        self.merged.as_ref().map_or(0, |page| page.items.len())
    }

    /// Moves the head's items into the merged page, as far as they fit.
    fn take(&mut self, mut page: Page) -> Result<(), Status> {
        let room = self.limit.map_or(usize::MAX, |limit| limit - self.count());
        self.appetite.taken(&page);
        let items = std::mem::take(&mut page.items);
        let (length, skip) = (items.len(), self.position.skip as usize);
        for (index, item) in items.into_iter().enumerate().skip(skip) {
            if let Some(scope) = &self.shards.filter
                && !scope.contains(page.shape.meta(&item)?.home())
            {
                continue;
            }
            // A page is full only once we know of one more item, so the last page has no token.
            if page.items.len() == room {
                (self.full, self.position.skip) = (true, index as u32);
                break;
            }
            page.items.push(self.store.keep(item, &self.shards));
        }
        match page.continue_token.take() {
            _ if self.full => {}
            Some(token) if self.position.upstream.as_ref() == Some(&token) => {
                return Err(Status::new(
                    502,
                    "the API server answered a continue token with the same token",
                ));
            }
            Some(token) => {
                self.position = Position {
                    upstream: Some(token),
                    skip: skip.saturating_sub(length) as u32,
                };
                self.full = page.items.len() == room;
                self.waiting.insert(self.head);
            }
            None => self.advance(),
        }
        match &mut self.merged {
            Some(merged) => merged.append(page)?,
            None => self.merged = Some(page),
        }
        Ok(())
    }

    fn advance(&mut self) {
        self.head += 1;
        self.position = Position::default();
    }
}
