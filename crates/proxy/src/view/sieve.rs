//! A gateway's rules, applied to one part: who reads it, with which selector, and what is kept.
//!
//! A union of selectors cannot be sent upstream, so we sift. The server then does not tell us when
//! an object enters or leaves the union, and we may not make up an event: the client lists again.

use std::{collections::HashSet, sync::Arc};

use bytes::Bytes;
use corral_api::{Freshness, LabelSelector, ListOptions, Query, Revision, Status};
use corral_scope::{History, Portion, Reader, Selection, Snapshot};
use corral_upstream::Client;
use corral_wire::{Event, EventType, Labelled, Page};

use super::{failure::Failure, layout::Layout, read::Read, viewpoint::Viewpoint};
use crate::shared::Realm;

/// The most objects in a page that is sifted. What is left of one says nothing of the size of the next.
const PAGE_ITEMS: usize = 500;

/// Decides on the events of one upstream watch.
pub(super) struct Sieve {
    viewpoint: Arc<Viewpoint>,
    scope: Arc<Snapshot>,
    /// The objects that the client has, by namespace and name. `None` under a veil, where no event
    /// passes, since it would show what a list hides.
    shown: Option<HashSet<(String, String)>>,
}

impl Read {
    /// The gateway, if it reads `part` with its own account.
    pub(super) fn lender(&self, layout: &Layout, part: &str) -> Option<&Realm> {
        (self.tenants.scopes.realm()).filter(|_| layout.reader(part) != Reader::Caller)
    }

    /// The client that reads `part`.
    pub(super) fn reader(&self, layout: &Layout, part: &str) -> &Client {
        self.lender(layout, part)
            .map_or(&self.client, |realm| &realm.own)
    }

    /// Leaves in `page` what the rules show of `part`.
    pub(super) fn sift(&self, layout: &Layout, part: &str, page: &mut Page) -> Result<(), Status> {
        if layout.reader(part) == Reader::Veiled {
            for item in &mut page.items {
                *item = page.shape.veiled(item)?;
            }
        }
        // Even how many objects are not shared must stay hidden, and not every server selects.
        let lent = layout
            .scope
            .portion()
            .filter(|_| layout.reader(part) == Reader::Gateway);
        if let Some(portion) = lent.or(sifting(layout, part)) {
            for item in std::mem::take(&mut page.items) {
                if shows(portion, &page.shape.labelled(&item)?) {
                    page.items.push(self.pick(&item)?);
                }
            }
        } else if let Some(scope) = layout.filter().filter(|_| self.allowance.is_limited()) {
            // The merge drops the others.
            for item in &mut page.items {
                if scope.contains(page.shape.meta(item)?.home()) {
                    *item = self.pick(item)?;
                }
            }
        }
        Ok(())
    }

    /// A copy of `item`, which would otherwise keep its whole answer alive.
    fn pick(&self, item: &[u8]) -> Result<Bytes, Status> {
        self.allowance.hold(Bytes::copy_from_slice(item))
    }

    /// The sieve for a watch of `part` from `from`, if it needs one.
    pub(super) async fn sieve(
        &self,
        layout: &Layout,
        part: &str,
        from: Revision,
    ) -> Result<Option<Box<Sieve>>, Failure> {
        let sieve = |shown| {
            Ok(Some(Box::new(Sieve {
                viewpoint: self.viewpoint.clone(),
                scope: layout.scope.clone(),
                shown,
            })))
        };
        if layout.reader(part) == Reader::Veiled {
            return sieve(None);
        }
        if sifting(layout, part).is_none() {
            return Ok(None);
        }
        sieve(Some(Box::pin(self.shown(layout, part, from)).await?))
    }

    /// The names of what a list of `part` shows at `revision`.
    async fn shown(
        &self,
        layout: &Layout,
        part: &str,
        revision: Revision,
    ) -> Result<HashSet<(String, String)>, Failure> {
        let mut shown = HashSet::new();
        let mut options = ListOptions {
            limit: Some(PAGE_ITEMS),
            ..ListOptions::whole(Freshness::Exact(revision))
        };
        loop {
            let page = self.fetch(layout, part, &options).await?;
            for item in &page.items {
                let meta = page.shape.meta(item)?;
                shown.insert((meta.namespace.into(), meta.name.into()));
            }
            if page.continue_token.is_none() {
                return Ok(shown);
            }
            // A token carries its own revision.
            (options.freshness, options.continue_token) = (Freshness::Latest, page.continue_token);
        }
    }
}

impl Sieve {
    /// Turns an event that the client must not get into a mere sign of progress.
    pub(super) fn apply(&mut self, event: &mut Event) -> Result<(), Status> {
        if event.kind != EventType::Change {
            return Ok(());
        }
        // Fenced, or a client that pages would list the same version again, and meet the same event.
        let gone = |cause: &str| {
            self.viewpoint.with(History::start_epoch);
            Err(Status::expired(format!("{cause}; list again")))
        };
        let Some(shown) = &mut self.shown else {
            return gone("a namespace changed");
        };
        let (kind, object) = event.labelled()?;
        let selected = self.scope.portion().is_some_and(|all| shows(all, &object));
        let key = (object.namespace, object.name);
        let passes = match kind.as_str() {
            "DELETED" if selected || !shown.contains(&key) => shown.remove(&key),
            "ADDED" if selected => {
                shown.insert(key);
                true
            }
            _ if selected == shown.contains(&key) => selected,
            _ => return gone("an object entered or left what the gateway's rules select"),
        };
        if !passes {
            event.kind = EventType::Bookmark;
        }
        Ok(())
    }
}

/// The most objects to ask for in one page of `part`.
pub(super) fn most_items(layout: &Layout, part: &str) -> usize {
    sifting(layout, part).map_or(i64::MAX as usize, |_| PAGE_ITEMS)
}

/// `query`, narrowed by the rules for `part`.
pub(super) fn narrow(portion: &Portion, part: &str, query: Query) -> Query {
    const KEY: &str = "labelSelector";
    let asked = query.text(KEY).trim().to_owned();
    if portion.reader(part) == Reader::Veiled {
        // Selecting by labels would tell what they are. Every Namespace has this one.
        let name = "kubernetes.io/metadata.name";
        let labels = [(name.to_owned(), part.to_owned())].into();
        return match asked.parse::<LabelSelector>() {
            Ok(selector) if selector.matches(&labels) => query.without(&[KEY]),
            _ => query.with(KEY, format!("!{name}")),
        };
    }
    match portion.selection(part) {
        Selection::Upstream(rule) if asked.is_empty() => query.with(KEY, rule),
        // The rule goes first, where nothing that the caller wrote can change how it is read.
        Selection::Upstream(rule) => query.with(KEY, format!("{rule},{asked}")),
        Selection::Everything | Selection::Sifted => query,
    }
}

fn sifting<'a>(layout: &'a Layout, part: &str) -> Option<&'a Portion> {
    (layout.scope.portion()).filter(|portion| portion.selection(part) == Selection::Sifted)
}

fn shows(portion: &Portion, object: &Labelled) -> bool {
    let home = match object.namespace.as_str() {
        "" => &object.name,
        namespace => namespace,
    };
    portion.shows(home, &object.labels)
}
