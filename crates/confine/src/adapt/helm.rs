//! The gaps in what Helm shows a post-renderer: never `crds/`, and before Helm 4 no hooks.
//!
//! Both matter to the rewrite, so they are taken from a whole render, and left out again afterward.

use std::collections::BTreeSet;

use corral_manifest::Object;

use super::changes::{Changes, HiddenHooks, hook, key};
use crate::helm::POST_RENDERED;

/// What Helm gave its post-renderer, and what it held back.
pub struct Release {
    objects: Vec<Object>,
    shown: usize,
    shows_hooks: bool,
    namespace: String,
}

impl Release {
    /// `shown` came from Helm; `whole` is the output of `helm template --include-crds`, if any.
    pub fn new(mut shown: Vec<Object>, whole: Vec<Object>, namespace: &str) -> Self {
        let shows_hooks = (shown.iter()).any(|object| object.annotation(POST_RENDERED).is_some());
        // Helm 4 drops these only after post-rendering. What replaced them would be installed.
        shown.retain(|object| !corral_manifest::hook::is_unknown(object));
        let seen: BTreeSet<_> = shown.iter().map(|object| key(object, namespace)).collect();
        let held_back = |object: &Object| {
            (object.is_crd() || (!shows_hooks && hook(object).is_some()))
                && !seen.contains(&key(object, namespace))
        };
        let hidden: Vec<_> = whole.into_iter().filter(held_back).collect();
        Self {
            shown: shown.len(),
            shows_hooks,
            objects: shown.into_iter().chain(hidden).collect(),
            namespace: namespace.into(),
        }
    }

    /// The objects that Helm showed, and would install.
    pub fn shown(&self) -> &[Object] {
        &self.objects[..self.shown]
    }

    /// All the objects to confine.
    pub fn objects(&self) -> &[Object] {
        &self.objects
    }

    /// Whether the caller is a Helm that post-renders hooks.
    pub fn shows_hooks(&self) -> bool {
        self.shows_hooks
    }

    /// What to hand back to Helm, given the tenant's phase of [`Self::objects`].
    pub fn answer<'a>(&self, tenant: &'a [Object]) -> Result<Vec<&'a Object>, HiddenHooks> {
        if self.shows_hooks() {
            return Ok(tenant.iter().collect());
        }
        Changes::between(&self.objects, tenant, &self.namespace).check_hooks()?;
        // Helm 3 runs its own copies, and would install these as ordinary objects.
        Ok(tenant.iter().filter(|one| hook(one).is_none()).collect())
    }
}
