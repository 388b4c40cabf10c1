//! Carries out a merged list: the whole answer from one revision, or a failure.

use std::{sync::Arc, time::Duration};

use corral_api::{Freshness, ListOptions, Revision, Status};
use corral_scope::Epoch;
use corral_wire::Page;
use tokio::time::{Instant, sleep};

use super::{
    failure::Failure,
    gather::{Early, Gathered, Rest, gather},
    layout::Layout,
    read::Read,
};

/// How often a list starts again because the scope, or the store, moved under it.
const ATTEMPTS: usize = 5;
/// Even an idle server renews a lease every 10 s, which moves the revision.
const FENCE_WAIT: Duration = Duration::from_secs(15);
const FENCE_POLL: Duration = Duration::from_millis(250);

/// A page, and the view that it is of.
pub(super) struct Listed {
    pub(super) page: Page,
    /// The items that follow those of `page`, where a large list is passed on as it comes.
    pub(super) rest: Option<Rest>,
    pub(super) layout: Arc<Layout>,
    pub(super) epoch: Epoch,
}

/// A page for a client, at a revision from which a watch can follow.
pub(super) async fn page(read: &Arc<Read>, mut options: ListOptions) -> Result<Listed, Failure> {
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
        let listed = snapshot(read, &options, Early::InJson).await?;
        let free = !is_pinned(&options) && !listed.layout.parts.is_empty();
        let revision = Revision::parse(&listed.page.version);
        if !(free && is_fenced(revision) && Instant::now() < deadline) {
            return Ok(listed);
        }
        drop(listed);
        options.freshness = Freshness::Latest;
        while is_fenced(read.current_revision().await?) && Instant::now() < deadline {
            sleep(FENCE_POLL).await;
        }
    }
}

/// A page whose revision the history knows to have been handed out.
pub(super) async fn snapshot(
    read: &Arc<Read>,
    options: &ListOptions,
    early: Early,
) -> Result<Listed, Failure> {
    let mut options = options.clone();
    // The server's cache of a quiet resource would answer at a fenced version, for ever. And after
    // a late event, a client's last version is not its highest: a lagging cache would take it back.
    if let Freshness::AtLeast(revision) = options.freshness
        && (read.is_fenced(revision) || revision < read.viewpoint.with(|history| history.high()))
    {
        options.freshness = Freshness::Latest;
    }
    // The server ignores a limit beside `resourceVersion=0`, and one answer might never fit.
    if options.freshness == Freshness::Any && read.allowance.is_limited() {
        options.freshness = Freshness::Latest;
    }
    for _ in 0..ATTEMPTS {
        let (layout, epoch) = read.viewpoint.layout();
        let Gathered {
            page,
            findings,
            rest,
        } = match gather(read, &layout, &options, early).await {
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
        read.check_tenure()?;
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
            rest: rest.map(|gathering| Rest::new(gathering, findings, &page, epoch)),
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
