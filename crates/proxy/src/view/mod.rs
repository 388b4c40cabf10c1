//! Answers cluster-wide reads from the scope, with no credentials but the caller's.
//!
//! The state machines are in `corral-scope`. This module feeds them with upstream requests, and
//! keeps their state for each identity.

mod catalog;
mod collection;
mod connection;
mod failure;
mod fences;
mod findings;
mod gather;
mod lane;
mod layout;
mod list;
mod namespace_objects;
mod namespace_read;
mod outbox;
mod outflow;
mod read;
mod recheck;
mod recorded;
mod remedy;
mod review;
mod scopes;
mod sieve;
mod stream;
mod tenants;
mod viewpoint;
mod watch;
mod whole;

use std::{sync::Arc, time::Duration};

use corral_api::{Accept, ApiResource, Request, Status, Target};
use corral_scope::Snapshot;
use corral_upstream::{Body, Client};
use http::{HeaderMap, Response, header};

use tokio_util::sync::CancellationToken;

use self::{catalog::Catalog, tenants::Tenants};
pub(crate) use self::{
    collection::Answer,
    failure::{Failure, encoding_of},
    review::Reviewed,
    scopes::Scopes,
    whole::whole,
};
use crate::{gate::Caller, made::Made, metrics::Metrics, shared::Timing};

/// Derived CRDs are polled at least this often, as discovery is cheap to read.
const DERIVED_POLL: Duration = Duration::from_secs(5);

/// Every view of a proxy or a gateway.
pub(crate) struct Views {
    tenants: Arc<Tenants>,
    catalog: Catalog,
    made: Made,
    remedies: remedy::Logged,
    order_window: Duration,
    metrics: Arc<Metrics>,
    drain: CancellationToken,
}

impl Views {
    /// `has_past` says whether an earlier proxy may have served the same clients.
    pub(crate) fn new(
        scopes: Scopes,
        has_past: bool,
        timing: Timing,
        metrics: Arc<Metrics>,
        drain: CancellationToken,
    ) -> Self {
        Self {
            tenants: Tenants::new(scopes, timing.recheck_interval, has_past, drain.clone()),
            catalog: Catalog::default(),
            made: Made::new(timing.recheck_interval.min(DERIVED_POLL), drain.clone()),
            remedies: remedy::Logged::default(),
            order_window: timing.order_window,
            metrics,
            drain,
        }
    }

    pub(crate) fn scopes(&self) -> &Scopes {
        &self.tenants.scopes
    }

    /// The resource that `target` names, if the server has it.
    pub(crate) async fn resource(
        &self,
        client: &Client,
        target: &Target,
    ) -> Result<Option<ApiResource>, Status> {
        self.catalog.resource(client, target).await
    }

    fn scope(&self) -> Arc<Snapshot> {
        self.scopes().common()
    }

    /// One derived CRD, or `None` if the server must answer.
    pub(crate) async fn derived_object(
        &self,
        caller: &Caller,
        request: &Request,
        headers: &HeaderMap,
    ) -> Result<Option<Response<Body>>, Status> {
        caller.user().await?;
        self.made
            .get(
                &caller.client,
                &self.namespaces(),
                request,
                &accept(headers)?,
            )
            .await
    }

    fn namespaces(&self) -> Vec<String> {
        self.scope().candidates().keys().cloned().collect()
    }
}

pub(crate) fn accept(headers: &HeaderMap) -> Result<Accept, Status> {
    Accept::parse(header_text(headers, header::ACCEPT))
}

fn header_text(headers: &HeaderMap, name: header::HeaderName) -> &str {
    headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}
