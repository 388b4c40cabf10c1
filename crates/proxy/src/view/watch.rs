//! Opens a merged watch: from a snapshot, or from where a client left off.

use std::sync::Arc;

use corral_api::{Encoding, Freshness, ListOptions, Revision, Status, WatchOptions, WatchStart};
use corral_scope::{Access, Epoch, Positions};
use corral_wire::Page;
use futures_util::{StreamExt, stream};
use tokio::time::Instant;

use super::{
    connection::Connection,
    failure::Failure,
    findings::Findings,
    gather::{Early, Rest},
    lane::{Lanes, OPEN_PATIENCE},
    layout::Split,
    list,
    read::Read,
    tenants::WATCHES_OPENING,
};

/// A watch that is ready to stream.
pub(super) struct Opened {
    pub(super) lanes: Arc<Lanes>,
    pub(super) epoch: Epoch,
    pub(super) encoding: Encoding,
    pub(super) positions: Positions,
    /// Each part, with its upstream watch if that is open already.
    pub(super) parts: Vec<(String, Option<Connection>)>,
    /// The objects to send first.
    pub(super) existing: Option<Page>,
    /// More of them, still being read.
    pub(super) rest: Option<Rest>,
    /// The revision of the bookmark that marks their end, if the client wants one.
    pub(super) end_mark: Option<Revision>,
}

pub(super) async fn open(mut read: Read, options: &WatchOptions) -> Result<Opened, Failure> {
    // An event is one line, whatever the user agent.
    read.query = read.query.with("pretty", false);
    let read = Arc::new(read);
    let deadline = options
        .timeout
        .and_then(|timeout| Instant::now().checked_add(timeout));
    match options.start {
        WatchStart::After(revision) => resume(read, revision, deadline).await,
        WatchStart::Now => {
            let listed = list::page(
                &read,
                ListOptions {
                    limit: Some(1),
                    ..ListOptions::whole(Freshness::Latest)
                },
            )
            .await?;
            resume(read, revision_of(&listed.page)?, deadline).await
        }
        WatchStart::Existing(freshness) => from_snapshot(read, freshness, false, deadline).await,
        WatchStart::StreamingList(freshness) => {
            from_snapshot(read, freshness, true, deadline).await
        }
    }
}

/// Lists, as that is far cheaper for the server than a streaming list for each part. The snapshot
/// may be behind the fence: this stream goes on from it, and only resuming from it is refused.
async fn from_snapshot(
    read: Arc<Read>,
    freshness: Freshness,
    marks_end: bool,
    deadline: Option<Instant>,
) -> Result<Opened, Failure> {
    let early = if marks_end {
        Early::Always
    } else {
        Early::Never
    };
    let list::Listed {
        mut page,
        rest,
        layout,
        epoch,
    } = list::snapshot(&read, &ListOptions::whole(freshness), early).await?;
    let revision = revision_of(&page)?;
    // A CRD may call its list anything, so only discovery knows the kind that a bookmark needs.
    let served = read.target.group_version().to_string();
    if page.shape.api_version == served && read.shape.api_version == served {
        page.shape.kind.clone_from(&read.shape.kind);
    }
    if !marks_end {
        // This client may be cut off part-way, and resume from the last object that it got.
        let shape = &page.shape;
        page.items
            .sort_by_cached_key(|item| shape.meta(item).ok().and_then(|meta| meta.revision()));
    }
    let names = layout.parts_for(&read.query).names;
    let included = names
        .iter()
        .filter(|part| read.viewpoint.access(part) != Some(Access::Excluded));
    let mut parts: Vec<_> = included.map(|part| (part.clone(), None)).collect();
    let lanes = Arc::new(Lanes {
        read,
        layout,
        deadline,
    });
    // One is opened now, so that a caller who may list but not watch gets the server's refusal.
    if let Some((part, connection)) = parts.first_mut() {
        *connection = Some(lanes.connect(part, revision, OPEN_PATIENCE).await?);
    }
    Ok(Opened {
        lanes,
        epoch,
        encoding: page.shape.encoding,
        positions: Positions::at(revision),
        parts,
        existing: Some(page),
        rest,
        end_mark: marks_end.then_some(revision),
    })
}

async fn resume(
    read: Arc<Read>,
    revision: Revision,
    deadline: Option<Instant>,
) -> Result<Opened, Failure> {
    let (layout, epoch) = read.viewpoint.layout();
    let positions = read
        .viewpoint
        .with(|history| match (layout.parts.is_empty(), revision) {
            (true, Revision::ORIGIN) => {
                history.hand_out(revision);
                Ok(Positions::at(revision))
            }
            (true, _) => Err(Status::expired(
                "too old resource version: the scope is empty now; list again",
            )),
            // The scope was empty a moment ago, so the store's revision has not been read yet.
            (false, _) if read.viewpoint.fenced.get().is_none() => Err(scope_changed()),
            (false, _) => history.resume(&read.selectors(), revision),
        })?;
    let names = layout.parts_for(&read.query).names;
    let lanes = Arc::new(Lanes {
        read,
        layout,
        deadline,
    });
    let (read, layout) = (&lanes.read, &lanes.layout);

    let attempts: Vec<_> = names
        .iter()
        .map(|part| connect_if_listed(&lanes, part, positions.start(part)))
        .collect();
    let mut attempts = stream::iter(attempts).buffer_unordered(WATCHES_OPENING);
    let (mut findings, mut parts) = (Findings::default(), Vec::new());
    while let Some(attempt) = attempts.next().await {
        let (part, outcome) = attempt?;
        if let Some(connection) = findings.note(layout, part, outcome)? {
            parts.push((part.to_owned(), Some(connection)));
        }
    }
    drop(attempts);
    read.viewpoint.with(|history| {
        if !findings.commit(read, layout, epoch, history) {
            return Err(scope_changed());
        }
        history.check(epoch)
    })?;
    let encoding = match parts.first() {
        Some((_, Some(connection))) => connection.encoding,
        _ if names.is_empty() => read.shape.encoding,
        _ => return Err(findings.all_refused()),
    };
    findings.warn(read, layout);
    Ok(Opened {
        lanes,
        epoch,
        encoding,
        positions,
        parts,
        existing: None,
        rest: None,
        end_mark: None,
    })
}

/// Opens the watch of a part, as long as a list would hold that part too. The inner 403 says that
/// it would not. The outer failure ends the request.
async fn connect_if_listed<'a>(
    lanes: &Lanes,
    part: &'a str,
    from: Revision,
) -> Result<(&'a str, Result<Connection, Failure>), Failure> {
    let (read, layout) = (&lanes.read, &lanes.layout);
    let outcome = lanes.connect(part, from, OPEN_PATIENCE).await;
    let refused = outcome.as_ref().is_err_and(|failure| failure.code() == 403);
    if refused && layout.split == Split::Whole && read.lost_cluster_wide_right(layout).await? {
        return Err(Status::expired("the caller lost its cluster-wide right; list again").into());
    }
    let outcome = match (read.viewpoint.access(part), outcome) {
        // Going on without a part that lists still show would leave its objects stale.
        (Some(Access::Included), Err(failure))
            if refused && read.may_list(layout, part).await? =>
        {
            return Err(failure);
        }
        (Some(Access::Excluded), Ok(_)) if !read.may_list(layout, part).await? => Err(Status::new(
            403,
            format!(
                "{} can be watched but not listed for {part}",
                read.target.resource
            ),
        )
        .into()),
        (_, outcome) => outcome,
    };
    Ok((part, outcome))
}

fn scope_changed() -> Status {
    Status::expired("the scope changed while the watch was opening; list again")
}

fn revision_of(page: &Page) -> Result<Revision, Status> {
    Revision::parse(&page.version)
        .ok_or_else(|| Status::new(405, "this resource has no numeric resource versions, so it can be listed across namespaces but not watched"))
}
