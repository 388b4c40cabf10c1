//! Finds out whether a caller holds a right throughout its scope.

use corral_api::{GroupResource, NOWHERE, ResourceAttributes, Status, Verb};
use corral_scope::{FAN_OUT, Layout, ScopeReview, ViewKey};
use futures_util::{StreamExt, stream};

use super::Reviewer;

impl Reviewer<'_> {
    /// Whether the right is held in some namespace, and in each that counts.
    ///
    /// One that is being deleted does not count. Nor does one that lists leave out because nobody has
    /// bound the caller there, such as another team's that a glob happens to match.
    pub(super) async fn holds_throughout(
        &self,
        resource: &GroupResource,
        review: &ScopeReview<'_>,
    ) -> Result<bool, Status> {
        let key = ViewKey::named(resource, review.view.clone(), "");
        let layout = Layout::new(&key.view, false, self.views.source().spec(&self.user, &key));
        let live = (layout.shards.iter()).filter(|shard| !layout.spec.is_terminating(shard));
        let actions = live.filter_map(|shard| review.in_namespace(shard));
        let verdicts = Vec::from_iter(actions.map(|action| self.verdict(&key, &layout, action)));
        let (mut verdicts, mut is_held) = (stream::iter(verdicts).buffer_unordered(FAN_OUT), false);
        while let Some(verdict) = verdicts.next().await {
            match verdict? {
                Some(false) => return Ok(false),
                Some(true) => is_held = true,
                None => {}
            }
        }
        Ok(is_held)
    }

    /// Whether `action` is allowed. `None` if its namespace does not count.
    async fn verdict(
        &self,
        key: &ViewKey,
        layout: &Layout,
        action: ResourceAttributes,
    ) -> Result<Option<bool>, Status> {
        let (client, shard) = (&self.caller.client, &action.namespace);
        if client.can_i(&action).await? {
            return Ok(Some(true));
        }
        let identity = self.caller.identity_as(&self.user);
        let is_required = (self.views.served.get()).requires(&identity, key, layout, shard);
        if is_required || (client.can_i(&key.action(Verb::List, layout.split, shard))).await? {
            return Ok(Some(false));
        }
        let (here, everywhere) = (client.rules(shard).await?, client.rules(NOWHERE).await?);
        let is_bound =
            (here.resource_rules.iter()).any(|rule| !everywhere.resource_rules.contains(rule));
        Ok(is_bound.then_some(false))
    }
}
