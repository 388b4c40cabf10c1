//! A cluster-wide watch that a gateway passes through ends once a rule covers it.
//!
//! Left open, it would carry its client past the fence of the new view. The client could then
//! resume there, and keep for ever the objects that the rule hides.

use std::sync::Arc;

use corral_api::{GroupResource, User};
use corral_scope::View;
use tokio_util::sync::CancellationToken;

use super::{Directory, Realm, Share};

/// What the rules said of a watch, before it was decided whether it passes through.
pub(crate) struct Passage {
    directory: Arc<dyn Directory>,
    user: Arc<User>,
    resource: GroupResource,
    views: [Option<View>; 2],
}

impl Passage {
    pub(crate) fn new(realm: &Realm, user: Arc<User>, resource: &GroupResource) -> Self {
        Self {
            views: views(&*realm.directory, &user, resource),
            directory: realm.directory.clone(),
            user,
            resource: resource.clone(),
        }
    }

    /// Cancels `end` once the rules say otherwise, if the request of `share` lasts until then.
    pub(crate) fn guard(self, share: &Share, end: CancellationToken) {
        share.attend(async move {
            let mut changes = self.directory.changes().subscribe();
            while views(&*self.directory, &self.user, &self.resource) == self.views
                && changes.changed().await.is_ok()
            {}
            end.cancel();
        });
    }
}

/// For either answer that discovery may give on whether `resource` is namespaced.
fn views(directory: &dyn Directory, user: &User, resource: &GroupResource) -> [Option<View>; 2] {
    [true, false].map(|namespaced| directory.view(user, resource, namespaced))
}
