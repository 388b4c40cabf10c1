//! The annotations that keep Helm, Flux and Argo CD from deleting an object that has left
//! their source. Each tool reads its mark from the live object.

use corral_manifest::Object;

use crate::generate;

/// The annotation on the generated RoleBindings of an install whose optional roles are marked.
pub(crate) const ROLES_MARKED: &str = "kube-corral/optional-roles";

const HELM: (&str, &str) = ("helm.sh/resource-policy", "keep");
const FLUX: (&str, &str) = ("kustomize.toolkit.fluxcd.io/prune", "disabled");
/// The first keeps an object through a sync, and the second when its Application is deleted.
const ARGO_SYNC: (&str, &[&str]) = (
    "argocd.argoproj.io/sync-options",
    &["Prune=false", "Delete=false"],
);
/// Without it, an object that cannot be pruned keeps its Application out of sync for good.
const ARGO_COMPARE: (&str, &[&str]) = ("argocd.argoproj.io/compare-options", &["IgnoreExtraneous"]);

/// Marks an object that goes to the admin. Generated ones were in no earlier install, and pruning
/// them is how a GitOps tool takes rights away, so of those only a Namespace is marked.
pub(crate) fn protect(object: &mut Object) {
    if generate::is_generated(object) && !object.is("", "Namespace") {
        return;
    }
    let [sync, compare] = [ARGO_SYNC, ARGO_COMPARE]
        .map(|(key, wanted)| with_options(object.annotation(key).unwrap_or_default(), wanted));
    object.annotate_all([HELM, FLUX, (ARGO_SYNC.0, &sync), (ARGO_COMPARE.0, &compare)]);
}

/// Whether [`protect`] has marked `object`. A chart's own mark for one tool does not count.
pub(crate) fn is_protected(object: &Object) -> bool {
    let mut marked = object.clone();
    protect(&mut marked);
    marked.value() == object.value()
}

/// A comma-separated list of `Name=value` options, with `wanted` in place of any of their names.
fn with_options(list: &str, wanted: &[&str]) -> String {
    let replaced =
        |option: &str| (wanted.iter()).any(|new| new.split('=').next() == option.split('=').next());
    let others = list
        .split(',')
        .map(str::trim)
        .filter(|option| !option.is_empty() && !replaced(option));
    Vec::from_iter(others.chain(wanted.iter().copied())).join(",")
}
