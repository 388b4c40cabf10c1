//! When an object is installed, for Helm and Argo CD. Objects of one name that are hooks for
//! different events do not replace each other: each is applied in its turn.

use crate::Object;

/// The annotation that makes an object a Helm hook.
pub const HELM: &str = "helm.sh/hook";
/// The annotation that makes an object an Argo CD hook.
pub const ARGO: &str = "argocd.argoproj.io/hook";

/// The events for which a hook runs, as written. `None` for an ordinary object.
pub fn events(object: &Object) -> Option<&str> {
    object.annotation(HELM).or(object.annotation(ARGO))
}

/// Whether `object` is a Helm hook and each of its events passes `test`. Helm ignores their case.
pub fn runs_only(object: &Object, test: impl Fn(&str) -> bool) -> bool {
    object.annotation(HELM).is_some_and(|events| {
        let mut events = events.split(',');
        events.all(|event| test(&event.trim().to_lowercase()))
    })
}

/// Whether one of the events of `object` is unknown to Helm, such as Helm 2's `crd-install`. Helm
/// then leaves a template out altogether, and takes a file of `crds/` for what it is.
pub fn is_unknown(object: &Object) -> bool {
    let is_known = |event: &str| match event.split_once('-') {
        Some(("pre" | "post", action)) => {
            matches!(action, "install" | "upgrade" | "rollback" | "delete")
        }
        _ => matches!(event, "test" | "test-success"),
    };
    object.annotation(HELM).is_some() && !runs_only(object, is_known)
}
