//! From an owner's kind to the right on its finalizers, with no cluster to ask.

use std::sync::LazyLock;

use corral_rbac::Catalog;

use crate::cause::{Cause, Claim};
use crate::usage::Activity;

static BUILT_IN: LazyLock<Catalog> = LazyLock::new(Catalog::builtin);

/// `claim` with the owner's kind turned into `resource/finalizers`, and whether that is a guess.
/// A custom resource is found among the user's other requests: controllers read their owners.
pub(crate) fn resolve(claim: &Claim, activity: &Activity) -> (Claim, bool) {
    let finalizers = |resource: &str, namespaced: bool| Claim {
        namespace: if namespaced {
            claim.namespace.clone()
        } else {
            String::new()
        },
        resource: format!("{resource}/finalizers"),
        ..claim.clone()
    };
    if let Some(known) = BUILT_IN.by_kind(&claim.group, &claim.resource) {
        return (finalizers(&known.name, known.namespaced), false);
    }
    let plurals = plurals(&claim.resource.to_lowercase());
    for plural in &plurals {
        let mut requests = activity
            .claims
            .iter()
            .filter(|(other, _)| {
                matches!(other.cause, Cause::Asked | Cause::Merged)
                    && other.group == claim.group
                    && other.resource.split('/').next() == Some(plural)
            })
            .peekable();
        if requests.peek().is_some() {
            // Only a cluster-scoped object is reached by name with no namespace.
            let is_cluster_scoped = requests.any(|(other, evidence)| {
                other.namespace.is_empty()
                    && !evidence.first_name.is_empty()
                    && !matches!(other.verb.as_str(), "list" | "watch")
            });
            return (finalizers(plural, !is_cluster_scoped), false);
        }
    }
    (finalizers(&plurals[0], true), true)
}

/// What a kind's resource may be called, the likeliest first.
fn plurals(kind: &str) -> [String; 4] {
    let usual = match kind.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ if ["s", "x", "ch", "sh"].iter().any(|end| kind.ends_with(end)) => format!("{kind}es"),
        _ => format!("{kind}s"),
    };
    [usual, format!("{kind}s"), format!("{kind}es"), kind.into()]
}
