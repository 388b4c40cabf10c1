//! One caller's list or watch of one view, and the upstream list of one of its parts.

use std::{sync::Arc, time::Duration};

use corral_api::{
    Accept, ApiResource, Form, Freshness, ListOptions, Query, Request, Revision, Status, Target,
    Verb,
};
use corral_scope::Access;
use corral_upstream::{Allowance, Client};
use corral_wire::{Page, Shape};
use http::{HeaderMap, HeaderValue, header};
use parking_lot::Mutex;

use super::{
    failure::{Failure, encoding_of},
    layout::{Layout, Split},
    namespace_objects, sieve,
    tenants::{Tenant, Tenants},
    viewpoint::Viewpoint,
};
use crate::{metrics::Metrics, record::Witness, shared::Share};

/// All that the upstream requests of one merged read have in common.
pub(super) struct Read {
    pub(super) client: Client,
    pub(super) witness: Option<Arc<Witness>>,
    pub(super) tenants: Arc<Tenants>,
    pub(super) tenant: Arc<Tenant>,
    pub(super) viewpoint: Arc<Viewpoint>,
    pub(super) target: Target,
    pub(super) accept: Accept,
    /// The shape of an answer for which no server is asked.
    pub(super) shape: Shape,
    /// The caller's parameters, but for those that say where to start and how much to take.
    pub(super) query: Query,
    /// Set under `includeObject=None`: we need each row's metadata, and the caller does not.
    pub(super) hide_row_objects: bool,
    pub(super) gzip: bool,
    /// `Warning` headers for the caller, the server's among them.
    pub(super) warnings: Mutex<Vec<HeaderValue>>,
    pub(super) metrics: Arc<Metrics>,
    /// What listed objects count against, and what a watch's unread events do.
    pub(super) allowance: Allowance,
    pub(super) backlog: Allowance,
    /// What it takes of its caller's quota at a gateway.
    pub(super) _fan_out: Option<Share>,
}

impl Read {
    /// The query to send upstream for `request`, and whether to hide the objects in its rows.
    pub(super) fn upstream_query(request: &Request) -> (Query, bool) {
        let query = request.query.clone().without(ListOptions::PARAMETERS);
        match query.text("includeObject") {
            "None" => (query.with("includeObject", "Metadata"), true),
            _ => (query, false),
        }
    }

    pub(super) fn shape_for(accept: &Accept, target: &Target, resource: &ApiResource) -> Shape {
        let choice = match accept.best() {
            // It may be a custom resource, which has no protobuf.
            (_, Form::Object) if target.resource.group.contains('.') => {
                (accept.for_status(), Form::Object)
            }
            best => best,
        };
        Shape::negotiated(choice, &target.group_version().to_string(), &resource.kind)
    }

    /// The key of this read's ledger.
    pub(super) fn selectors(&self) -> String {
        self.query.selection()
    }

    /// Whether a watch from `revision` would be refused.
    pub(super) fn is_fenced(&self, revision: Revision) -> bool {
        self.viewpoint
            .with(|history| history.is_fenced(&self.selectors(), revision))
    }

    /// Lists one part.
    pub(super) async fn fetch(
        &self,
        layout: &Layout,
        part: &str,
        options: &ListOptions,
    ) -> Result<Page, Failure> {
        let outcome = self.list_part(layout, part, options).await;
        self.record(layout, Verb::List, part, &outcome);
        outcome
    }

    async fn list_part(
        &self,
        layout: &Layout,
        part: &str,
        options: &ListOptions,
    ) -> Result<Page, Failure> {
        let _permit = self.tenant.lists.acquire().await;
        self.metrics.upstream_lists.inc();
        if layout.is_by_get(part) {
            return Box::pin(namespace_objects::fetch(
                self,
                layout,
                part,
                options.freshness,
            ))
            .await;
        }
        let mut query = options.freshness.apply(self.query.clone());
        let lender = self.lender(layout, part);
        // The server's continue tokens would tell of objects that are not shared.
        if let Some(limit) = options.limit.filter(|_| lender.is_none()) {
            query = query.with("limit", limit.min(sieve::most_items(layout, part)));
        }
        if let Some(token) = &options.continue_token {
            query = query.with("continue", token);
        }
        let _lent = match lender {
            Some(_) if options.continue_token.is_some() => {
                return Err(Status::new(400, "invalid continue token: it is not ours").into());
            }
            Some(realm) => Some(realm.lending.acquire().await),
            None => None,
        };
        let uri = layout.uri(&self.target, part, query);
        let response = self
            .reader(layout, part)
            .within(&self.allowance)
            .read_sure_of_refusal(&uri, &self.accept.for_list(), self.gzip)
            .await?;
        if !response.status().is_success() {
            return Err(Failure::from_upstream(response));
        }
        response
            .headers()
            .get_all(header::WARNING)
            .iter()
            .for_each(|warning| self.warn(warning));
        let mut page = Page::parse(encoding_of(response.headers())?, response.body())?;
        self.sift(layout, part, &mut page)?;
        Ok(page)
    }

    /// Whether the caller may list `part`.
    pub(super) async fn may_list(&self, layout: &Layout, part: &str) -> Result<bool, Failure> {
        match self.fetch(layout, part, &PROBE).await {
            Err(failure) if failure.code() == 403 => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    /// The store's current revision, if it has numeric ones and the view has a part to ask.
    pub(super) async fn current_revision(&self) -> Result<Option<Revision>, Failure> {
        let (layout, _) = self.viewpoint.layout();
        let mut parts = layout.parts_for(&self.query).names.to_vec();
        parts.sort_by_cached_key(|part| self.viewpoint.access(part) == Some(Access::Excluded));
        let mut outcome = Ok(None);
        for part in &parts {
            outcome = self
                .fetch(&layout, part, &PROBE)
                .await
                .map(|page| Revision::parse(&page.version));
            if !outcome.as_ref().is_err_and(|failure| failure.code() == 403) {
                break;
            }
        }
        outcome
    }

    /// After a 403 on a cluster-wide request: whether the view is now put together another way.
    pub(super) async fn lost_cluster_wide_right(&self, layout: &Layout) -> Result<bool, Status> {
        if layout.split != Split::Whole {
            return Ok(false);
        }
        self.viewpoint
            .learn_reach(&self.client, Duration::ZERO)
            .await?;
        Ok(self.viewpoint.layout().0.split != Split::Whole)
    }

    /// The headers of a successful answer.
    pub(super) fn headers(&self) -> HeaderMap {
        let warnings = std::mem::take(&mut *self.warnings.lock()).into_iter();
        let caching = (
            header::CACHE_CONTROL,
            HeaderValue::from_static("no-cache, private"),
        );
        warnings
            .map(|warning| (header::WARNING, warning))
            .chain([caching])
            .collect()
    }

    pub(super) fn warn(&self, warning: &HeaderValue) {
        let mut warnings = self.warnings.lock();
        if !warnings.contains(warning) {
            warnings.push(warning.clone());
        }
    }
}

/// The least that shows whether a part can be listed, and at what revision.
pub(super) const PROBE: ListOptions = ListOptions {
    freshness: Freshness::Latest,
    limit: Some(1),
    continue_token: None,
};
