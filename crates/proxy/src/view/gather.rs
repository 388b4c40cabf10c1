//! Runs one list's merge against the server.
//!
//! A small list is read to its end, so that any failure is a `Status`. A large one can be handed
//! over early, but only once it is known which parts it leaves out: a `Warning` header must say so.
//! From then on it has every other part at its one version, or it fails.

use std::sync::Arc;

use corral_api::{Encoding, Freshness, ListOptions, Revision, Status};
use corral_scope::{Access, Epoch, FAN_OUT, Fetch, ListMerge, Parts};
use corral_wire::Page;
use futures_util::{StreamExt, stream};
use tokio::task::JoinSet;

use super::{
    failure::Failure,
    findings::Findings,
    layout::Layout,
    read::{PROBE, Read},
};

/// A list is handed over early from this size on, where no part is in doubt.
const EARLY_BYTES: usize = 1 << 20;
/// And from this size on, it is worth one more request for each part that is.
const PROBING_BYTES: usize = 8 << 20;
/// After that, items are handed over once there are this many bytes of them.
const BATCH_BYTES: usize = 64 << 10;

/// Whether the first items of a list are of any use before the last have come.
#[derive(Clone, Copy)]
pub(super) enum Early {
    Never,
    /// A list in protobuf begins with its length.
    InJson,
    Always,
}

/// A list, or its beginning.
pub(super) struct Gathered {
    /// `None` if every part was refused.
    pub(super) page: Option<Page>,
    pub(super) findings: Findings,
    pub(super) rest: Option<Gathering>,
}

pub(super) async fn gather(
    read: &Arc<Read>,
    layout: &Arc<Layout>,
    options: &ListOptions,
    early: Early,
) -> Result<Gathered, Failure> {
    let (mut gathering, mut findings) =
        (Gathering::new(read, layout, options)?, Findings::default());
    if gathering.names.is_empty() {
        // With nobody to ask, we give the one revision at which the answer is known to be empty.
        let mut page = Page::of_items(&read.shape, Vec::new())?;
        page.version = Revision::ORIGIN.to_string();
        let (page, rest) = (Some(page), None);
        return Ok(Gathered {
            page,
            findings,
            rest,
        });
    }
    let mut enough = EARLY_BYTES;
    while !gathering.merge.is_done() {
        if gathering.has_ready(enough, early) {
            let doubtful = gathering.doubtful_parts(&findings);
            if doubtful.is_empty() || gathering.has_ready(PROBING_BYTES, early) {
                gathering.probe(doubtful, &mut findings).await?;
                let (page, rest) = (gathering.merge.drain(), Some(gathering));
                return Ok(Gathered {
                    page,
                    findings,
                    rest,
                });
            }
            enough = PROBING_BYTES;
        }
        let (fetch, outcome) = gathering.answer().await?;
        gathering.take(&fetch, outcome, &mut findings)?;
    }
    let (page, rest) = (gathering.merge.finish(), None);
    Ok(Gathered {
        page,
        findings,
        rest,
    })
}

/// A merge and its requests. These run by themselves, so that a client that stops reading holds
/// none of its identity's permits. Dropping it ends them.
pub(super) struct Gathering {
    read: Arc<Read>,
    layout: Arc<Layout>,
    names: Arc<[String]>,
    merge: ListMerge,
    unpaged: bool,
    /// Whether the other parts can be read at the first one's version. A cache's may be compacted.
    pin_holds: bool,
    in_flight: JoinSet<(Fetch, Result<Page, Failure>)>,
}

impl Gathering {
    fn new(read: &Arc<Read>, layout: &Arc<Layout>, options: &ListOptions) -> Result<Self, Status> {
        let parts = Parts {
            counted: read.allowance.is_limited(),
            ..layout.parts_for(&read.query)
        };
        let mut gathering = Self {
            read: read.clone(),
            layout: layout.clone(),
            names: parts.names.clone(),
            merge: ListMerge::new(parts, options)?,
            unpaged: options.limit.is_none(),
            pin_holds: options.freshness == Freshness::Latest,
            in_flight: JoinSet::new(),
        };
        gathering.launch();
        Ok(gathering)
    }

    fn launch(&mut self) {
        while let Some(fetch) = self.merge.poll_fetch() {
            let (read, layout, names) =
                (self.read.clone(), self.layout.clone(), self.names.clone());
            self.in_flight.spawn(async move {
                let outcome = read
                    .fetch(&layout, &names[fetch.part], &fetch.options)
                    .await;
                (fetch, outcome)
            });
        }
    }

    async fn answer(&mut self) -> Result<(Fetch, Result<Page, Failure>), Status> {
        let answer = self.in_flight.join_next().await.and_then(Result::ok);
        answer.ok_or_else(|| Status::new(500, "a merged list stalled"))
    }

    fn take(
        &mut self,
        fetch: &Fetch,
        outcome: Result<Page, Failure>,
        findings: &mut Findings,
    ) -> Result<(), Failure> {
        let part = &self.names[fetch.part];
        let page = findings.note(&self.layout, part, outcome)?;
        // Its earlier pages are in the list already.
        if page.is_none() && fetch.options.continue_token.is_some() && self.unpaged {
            return Err(lost(part).into());
        }
        let pinned = fetch.options.continue_token.is_some()
            || matches!(fetch.options.freshness, Freshness::Exact(_));
        self.pin_holds |= pinned && page.is_some();
        self.merge.handle(fetch, page)?;
        self.launch();
        Ok(())
    }

    fn has_ready(&self, bytes: usize, early: Early) -> bool {
        self.unpaged
            && self.pin_holds
            && self.merge.ready_bytes() >= bytes
            && match early {
                Early::Never => false,
                Early::InJson => self.merge.encoding() == Some(Encoding::Json),
                Early::Always => true,
            }
    }

    /// The parts to come that may well be refused.
    fn doubtful_parts(&self, findings: &Findings) -> Vec<String> {
        let doubtful = |part: &&String| match self.read.viewpoint.access(part) {
            Some(Access::Included) => false,
            Some(Access::Excluded) => true,
            Some(Access::Untried) | None => !self.layout.requires(part),
        };
        let left = self.merge.parts_left().iter();
        let untried = left.filter(|part| findings.readable(part).is_none());
        untried.filter(doubtful).cloned().collect()
    }

    async fn probe(&self, parts: Vec<String>, findings: &mut Findings) -> Result<(), Failure> {
        let (read, layout) = (&self.read, &self.layout);
        let probe = |part: String| async move { (read.fetch(layout, &part, &PROBE).await, part) };
        let mut outcomes = stream::iter(parts).map(probe).buffer_unordered(FAN_OUT);
        while let Some((outcome, part)) = outcomes.next().await {
            findings.note(layout, &part, outcome)?;
        }
        Ok(())
    }
}

/// What is still to come of a list whose headers and version the client has.
pub(super) struct Rest {
    gathering: Gathering,
    findings: Findings,
    version: String,
    epoch: Epoch,
}

impl Rest {
    pub(super) fn new(
        gathering: Gathering,
        findings: Findings,
        first: &Page,
        epoch: Epoch,
    ) -> Self {
        Self {
            gathering,
            findings,
            version: first.version.clone(),
            epoch,
        }
    }

    /// The next items; `None` once the list is whole.
    pub(super) async fn next(&mut self) -> Result<Option<Page>, Status> {
        if self.gathering.merge.is_done() {
            let Gathering { read, layout, .. } = &self.gathering;
            // If the view has changed since, the list is still whole, and its version is fenced.
            (read.viewpoint)
                .with(|history| self.findings.commit(read, layout, self.epoch, history));
            return Ok(None);
        }
        while !self.gathering.merge.is_done() && self.gathering.merge.ready_bytes() < BATCH_BYTES {
            self.step().await.map_err(|failure| failure.status)?;
        }
        match self.gathering.merge.drain() {
            Some(page) if page.version == self.version => Ok(Some(page)),
            _ => Err(Status::new(
                502,
                "the server answered part of a list at an older version than it was asked for",
            )),
        }
    }

    async fn step(&mut self) -> Result<(), Failure> {
        let (fetch, outcome) = self.gathering.answer().await?;
        let Gathering {
            read,
            layout,
            names,
            ..
        } = &self.gathering;
        let part = &names[fetch.part];
        if outcome.as_ref().is_err_and(|failure| failure.code() == 403)
            && self.findings.readable(part) != Some(false)
        {
            // So that the next attempt asks about it before it answers, and about any lost with it.
            read.viewpoint.revoke(layout, part);
            self.findings.note(layout, part, outcome)?;
            let (left, mut found) = (self.gathering.merge.parts_left(), Findings::default());
            self.gathering.probe(left.to_vec(), &mut found).await?;
            for part in left
                .iter()
                .filter(|part| found.readable(part) == Some(false))
            {
                read.viewpoint.revoke(layout, part);
            }
            return Err(lost(part).into());
        }
        self.gathering.take(&fetch, outcome, &mut self.findings)
    }
}

fn lost(part: &str) -> Status {
    Status::expired(format!(
        "access to {part} was lost while it was listed; list again"
    ))
}
