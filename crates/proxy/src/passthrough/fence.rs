//! A cluster-wide read that the server answers crosses the same fence as a merged one.
//!
//! Its client may have got its version from a narrower view, of this process or an earlier one.
//! Were it to resume, its cache would lack the other objects for good.

use std::sync::Arc;

use corral_api::{Accept, Freshness, ListOptions, Query, Request, Verb, WatchOptions, WatchStart};
use corral_scope::{View, ViewState};
use corral_upstream::METADATA_LIST;
use tokio::time::Instant;

use crate::{
    failure::Failure,
    list::snapshot,
    read::context::{Asked, Read},
    revision,
    views::registry::Views,
};

/// Refuses with 410 a version that no watch may follow. Otherwise it returns the query to send in
/// place of the caller's, if the answer to that one could be at such a version.
pub(crate) async fn check(views: &Arc<Views>, asked: Asked<'_>) -> Result<Option<Query>, Failure> {
    if !asked.resource.supports("watch") {
        return Ok(None);
    }
    // This read only asks for the store's revision, which needs no object and no record.
    let mut read = Read::new(
        views,
        asked,
        View::PassThrough,
        Accept::parse(METADATA_LIST)?,
    )
    .await?;
    (read.query, read.caller.recorder) = (revision::nothing_but(&read.view.key.name), None);
    match cross_fence(&read, asked.request).await {
        // The server says best what is wrong with the request, or with the caller's rights.
        Err(failure) if matches!(failure.code(), 400..=405 | 422) => Ok(None),
        outcome => outcome.inspect(|_| read.view.with(ViewState::count_pass)),
    }
}

async fn cross_fence(read: &Read, request: &Request) -> Result<Option<Query>, Failure> {
    let (freshness, patience) = if request.verb == Verb::Watch {
        let start = WatchOptions::parse(&request.query)?.start;
        read.take_fence_steps(start.freshness().revision()).await?;
        if let WatchStart::After(revision) = start {
            let (layout, _) = read.view.layout();
            (read.view).with(|state| state.resume(&layout, &read.selectors(), revision))?;
            return Ok(None);
        }
        (start.freshness(), Default::default())
    } else {
        let options = ListOptions::parse(&request.query)?;
        if options.continue_token.is_some() {
            return Ok(None);
        }
        read.take_fence_steps(options.freshness.revision()).await?;
        snapshot::check_exact(read, &options)?;
        (options.freshness, snapshot::FENCE_WAIT)
    };
    if freshness
        .revision()
        .is_some_and(|named| !read.is_fenced(named))
    {
        return Ok(None);
    }
    if read.is_fenced(read.view.with(|state| state.history.high()))
        && let Some(now) = snapshot::await_unfenced(read, Instant::now() + patience).await?
    {
        read.view.with(|state| state.history.hand_out(now));
    }
    // The server's cache of a quiet resource would answer at a fenced version for ever.
    Ok((freshness != Freshness::Latest).then(|| at_latest(request, freshness)))
}

fn at_latest(request: &Request, asked: Freshness) -> Query {
    let query = request.query.clone().without(&["resourceVersion"]);
    match (request.verb, asked) {
        (Verb::Watch, _) => query,
        // The server ignores a limit beside `resourceVersion=0`, and the client may rely on that.
        (_, Freshness::Any) => query.without(&["resourceVersionMatch", "limit"]),
        _ => query.without(&["resourceVersionMatch"]),
    }
}
