//! Carries out a merged list: the whole answer from one revision, or a failure.

use std::{sync::Arc, time::Duration};

use corral_api::{Freshness, ListOptions, Revision, Status};
use corral_scope::{Epoch, ListMerge};
use corral_wire::Page;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, sleep};

use super::{failure::Failure, findings::Findings, layout::Layout, read::Read};

/// How often a list starts again because the scope, or the store, moved under it.
const ATTEMPTS: usize = 5;
/// Even an idle server renews a lease every 10 s, which moves the revision.
const FENCE_WAIT: Duration = Duration::from_secs(15);
const FENCE_POLL: Duration = Duration::from_millis(250);

/// A page, and the view that it is of.
pub(super) struct Listed {
    pub(super) page: Page,
    pub(super) layout: Arc<Layout>,
    pub(super) epoch: Epoch,
}

/// A page for a client, at a revision from which a watch can follow.
pub(super) async fn page(read: &Read, mut options: ListOptions) -> Result<Page, Failure> {
    let deadline = Instant::now() + FENCE_WAIT;
    let is_fenced = |revision: Option<Revision>| revision.is_some_and(|at| read.is_fenced(at));
    // A client-go informer that pages asks for the version it last saw, until that is refused.
    if let Freshness::Exact(revision) = options.freshness
        && read.is_fenced(revision)
    {
        return Err(Status::expired(format!(
            "too old resource version: a watch could not follow {revision}; list without a version"
        ))
        .into());
    }
    loop {
        let Listed {
            mut page, layout, ..
        } = snapshot(read, &options).await?;
        let free = !is_pinned(&options) && !layout.parts.is_empty();
        if !(free && is_fenced(Revision::parse(&page.version)) && Instant::now() < deadline) {
            if read.hide_row_objects {
                page.hide_row_objects()?;
            }
            return Ok(page);
        }
        options.freshness = Freshness::Latest;
        while is_fenced(read.current_revision().await?) && Instant::now() < deadline {
            sleep(FENCE_POLL).await;
        }
    }
}

/// A page whose revision the history knows to have been handed out.
pub(super) async fn snapshot(read: &Read, options: &ListOptions) -> Result<Listed, Failure> {
    let mut options = options.clone();
    // The server's cache of a quiet resource would answer at that same version, for ever.
    if matches!(options.freshness, Freshness::AtLeast(revision) if read.is_fenced(revision)) {
        options.freshness = Freshness::Latest;
    }
    for _ in 0..ATTEMPTS {
        let (layout, epoch) = read.viewpoint.layout();
        let (page, findings) = match gather(read, &layout, &options).await {
            Ok(gathered) => gathered,
            // The revision that the first part gave was gone before the last was read.
            Err(failure) if failure.code() == 410 && !is_pinned(&options) => {
                options.freshness = Freshness::Latest;
                continue;
            }
            Err(failure)
                if failure.code() == 403 && read.lost_cluster_wide_right(&layout).await? =>
            {
                continue;
            }
            Err(failure) => return Err(failure),
        };
        let epoch = read.viewpoint.with(|history| {
            let current = findings.commit(read, &layout, epoch, history);
            if let Some(revision) = page
                .as_ref()
                .and_then(|page| Revision::parse(&page.version))
                .filter(|_| current)
            {
                history.hand_out(revision);
            }
            current.then(|| history.epoch())
        });
        let Some(epoch) = epoch else { continue };
        let Some(page) = page else {
            return Err(findings.all_refused());
        };
        findings.warn(read, &layout);
        return Ok(Listed {
            page,
            layout,
            epoch,
        });
    }
    Err(Status::new(
        503,
        "the scope, or the store, kept changing while it was listed; try again",
    )
    .into())
}

fn is_pinned(options: &ListOptions) -> bool {
    options.continue_token.is_some() || matches!(options.freshness, Freshness::Exact(_))
}

/// Runs the merge against the server. No page if every part was refused.
async fn gather(
    read: &Read,
    layout: &Layout,
    options: &ListOptions,
) -> Result<(Option<Page>, Findings), Failure> {
    let parts = layout.parts_for(&read.query);
    let names = parts.names.clone();
    let mut merge = ListMerge::new(parts, options)?;
    let mut findings = Findings::default();
    if names.is_empty() {
        // With nobody to ask, we give the one revision at which the answer is known to be empty.
        let mut page = Page::of_items(&read.shape, Vec::new())?;
        page.version = Revision::ORIGIN.to_string();
        return Ok((Some(page), findings));
    }
    let mut in_flight = FuturesUnordered::new();
    while !merge.is_done() {
        while let Some(fetch) = merge.poll_fetch() {
            let part = &names[fetch.part];
            in_flight
                .push(async move { (read.fetch(layout, part, &fetch.options).await, part, fetch) });
        }
        let (outcome, part, fetch) = in_flight
            .next()
            .await
            .ok_or_else(|| Status::new(500, "a merged list stalled"))?;
        merge.handle(&fetch, findings.note(layout, part, outcome)?)?;
    }
    Ok((merge.finish(), findings))
}
