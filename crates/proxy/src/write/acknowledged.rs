//! Reads the version of a write from the server's answer, before the client gets that answer.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use corral_api::{Revision, Target};
use corral_scope::{Selection, View};
use corral_wire::{Labelled, Page};
use http::Response;
use tokio::time::sleep;

use crate::{
    clock,
    failure::encoding_of,
    views::{identities::Identity, own_writes::Write, shared_view::SharedView},
};

/// How often an answer that waits for its event asks again.
const POLL: Duration = Duration::from_millis(2);

/// The views in which an event of another shard, or a bookmark of ours, could overtake that of a write to `target`.
pub(crate) fn views_of(writers: &[Arc<Identity>], target: &Target) -> Vec<Arc<SharedView>> {
    let mut views = Vec::from_iter(writers.iter().flat_map(|writer| writer.views()));
    views.retain(|view| {
        view.key.resource == target.resource
            && view.key.view != View::PassThrough
            && view.is_followed()
    });
    views
}

/// The object in a successful answer, and its version. A `Status` has neither.
pub(crate) fn object_in(response: &Response<Bytes>) -> Option<(Labelled, Revision)> {
    let page = Page::of_object(encoding_of(response.headers()).ok()?, response.body()).ok()?;
    let item = page.items.first()?;
    let revision = page.shape.meta(item).ok()?.revision()?;
    Some((page.shape.labelled(item).ok()?, revision))
}

/// Returns once no stream of `views` can give a version above `revision` before that write's event,
/// and none has done so while the event is still to come.
pub(crate) async fn order(
    views: &[Arc<SharedView>],
    target: &Target,
    (object, revision): (Labelled, Revision),
) {
    let shard = target.namespace.as_ref().unwrap_or(&object.name);
    let writes = Vec::from_iter(views.iter().map(|view| {
        let is_plain = matches!(target.subresource.as_deref(), None | Some("status"))
            && view.layout().0.spec.selection(shard) == Selection::Everything;
        let write = Arc::new(Write {
            shard: shard.clone(),
            revision,
            object: is_plain.then(|| object.clone()),
            at: clock::now(),
        });
        view.own_writes.add(write.clone());
        (view, write)
    }));
    let is_overtaken = |(view, write): &&(&Arc<SharedView>, Arc<Write>)| {
        view.own_writes.expect(write, clock::now())
    };
    while writes.iter().filter(is_overtaken).count() > 0 {
        sleep(POLL).await;
    }
}
