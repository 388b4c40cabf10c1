//! Stands for the cache that one watch feeds, from the request for that watch until its end.

use std::{collections::BTreeMap, sync::Arc};

use corral_api::Revision;
use corral_scope::{CacheId, Delivered, Linger};

use crate::{clock, read::context::Read, views::shared_view::SharedView};

/// Keeps its client's writes away from each namespace that the cache has not caught up with.
pub(crate) struct ClientCache {
    view: Arc<SharedView>,
    id: CacheId,
    /// How long the view remembers the cache once this is dropped.
    pub(crate) linger: Linger,
}

impl ClientCache {
    /// The cache of a watch that resumes `from` a version, or starts afresh.
    pub(crate) fn open(read: &Read, from: Option<Revision>) -> Self {
        let id = read.view.with_layout(|state, layout| {
            let only = layout.named_by(&read.query);
            state.open_cache((&read.selectors(), only.as_deref()), from, clock::now())
        });
        let (view, linger) = (read.view.clone(), Linger::Refused);
        Self { view, id, linger }
    }

    /// Notes that the client has been sent every change up to `generation`.
    pub(crate) fn sync(&self, generation: u64, delivered: &BTreeMap<String, Delivered>) {
        (self.view).with(|state| {
            state
                .caches
                .sync(self.id, generation, delivered, clock::now())
        });
    }
}

impl Drop for ClientCache {
    fn drop(&mut self) {
        (self.view).with(|state| state.caches.close(self.id, self.linger, clock::now()));
    }
}
