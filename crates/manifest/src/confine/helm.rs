//! What Helm and Argo CD do with objects: hooks run before the release's own objects exist, and an
//! upgrade deletes whatever left the release.

use std::collections::{BTreeMap, BTreeSet};

use super::{generate, plan::CRDS};
use crate::{
    Object, RoleRef,
    hook::{self, ARGO as ARGO_HOOK, HELM as HOOK},
    yaml,
};

const WEIGHT: &str = "helm.sh/hook-weight";
const DELETE_POLICY: &str = "helm.sh/hook-delete-policy";
const ARGO_OPTIONS: &str = "argocd.argoproj.io/sync-options";
const ARGO_WAVE: &str = "argocd.argoproj.io/sync-wave";
const ARGO_DELETE_POLICY: &str = "argocd.argoproj.io/hook-delete-policy";

pub(super) fn is_hook(object: &Object) -> bool {
    hook::phase(object).is_some()
}

/// Whether `object` is a hook for deletion, rollback or tests, and not for installing.
pub(super) fn runs_later(object: &Object) -> bool {
    hook::runs_only(object, |event| {
        !event.ends_with("install") && !event.ends_with("upgrade")
    })
}

/// Refuses roles that share a name, differ, and are installed at different times. A binding would
/// mean now one and now the other, and what replaces it can hold only one set of rules.
pub(super) fn check_namesakes(objects: &[Object], home: &str) -> Result<(), yaml::Error> {
    let mut by_name = BTreeMap::<_, BTreeMap<_, _>>::new();
    for role in objects.iter().filter(|object| object.is_role()) {
        let phases = by_name.entry(RoleRef::to(role, home)).or_default();
        phases.insert(hook::phase(role), role);
    }
    let rules = |role: &Object| role.value()["rules"].clone();
    for phases in by_name.values() {
        let mut pairs = phases.values().zip(phases.values().skip(1));
        if let Some((_, hook)) = pairs.find(|(one, other)| rules(one) != rules(other)) {
            let cause = "this hook shares its name with a role that has other rules; rename one of them, and the bindings that mean it";
            return Err(yaml::Error::within(hook, "/rules", cause));
        }
    }
    Ok(())
}

/// Makes a hook an ordinary object, since the admin applies it once and outside any release.
pub(super) fn unhook(object: &mut Object) {
    object.edit(|value| {
        if let Some(annotations) = value["metadata"]["annotations"].as_object_mut() {
            annotations.retain(|key, _| !key.starts_with(HOOK) && !key.starts_with(ARGO_HOOK));
        }
    });
}

/// The template that Helm rendered `object` from.
fn source(object: &Object) -> Option<&str> {
    let comment = || {
        object
            .opening_comments()
            .find_map(|line| line.strip_prefix("# Source: "))
    };
    object
        .annotation("postrenderer.helm.sh/postrender-filename")
        .or_else(comment)
}

/// Whether `object` came from a chart's `crds/`, and so is in no release.
pub fn is_unmanaged(object: &Object) -> bool {
    source(object).is_some_and(|path| path.contains("/crds/") && !path.contains("/templates/"))
}

/// What the input as a whole says about Helm.
pub(super) struct Release {
    rendered_by_helm: bool,
    /// A weight below that of each of the input's hooks.
    early: i64,
}

impl Release {
    pub(super) fn of(objects: &[Object]) -> Self {
        let from_helm = |object: &Object| {
            source(object).is_some() || object.label("app.kubernetes.io/managed-by") == Some("Helm")
        };
        let hooks = objects.iter().filter(|object| is_hook(object));
        let weights = hooks.flat_map(|hook| [WEIGHT, ARGO_WAVE].map(|key| hook.annotation(key)));
        let lowest = weights
            .flatten()
            .filter_map(|weight| weight.trim().parse().ok())
            .fold(0, i64::min);
        Self {
            rendered_by_helm: objects.iter().any(from_helm),
            early: lowest.saturating_sub(1),
        }
    }

    /// Marks an object that moves to the admin so that the tool that installed it, which reads the
    /// mark from the live object, leaves it in place. What came from `crds/` was in no release.
    pub(super) fn protect(&self, object: &mut Object) {
        let mut marks = Vec::new();
        if self.rendered_by_helm && !is_unmanaged(object) && !generate::is_generated(object) {
            marks.push(("helm.sh/resource-policy", "keep".to_owned()));
        }
        if object.group() == CRDS || object.is("", "Namespace") {
            let options = object
                .annotation(ARGO_OPTIONS)
                .into_iter()
                .flat_map(|list| list.split(','));
            let options: Vec<_> = options
                .filter(|option| !option.trim().starts_with("Prune="))
                .chain(["Prune=false"])
                .collect();
            marks.push((ARGO_OPTIONS, options.join(",")));
            marks.push(("kustomize.toolkit.fluxcd.io/prune", "disabled".into()));
        }
        object.annotate_all(marks.iter().map(|(key, text)| (*key, text.as_str())));
    }

    /// Makes `object` a hook for every event of `replaced`, running before the input's own hooks.
    pub(super) fn hook_like(&self, object: &mut Object, replaced: &[&Object]) {
        for (hook, order, policy, default) in [
            (HOOK, WEIGHT, DELETE_POLICY, "before-hook-creation"),
            (
                ARGO_HOOK,
                ARGO_WAVE,
                ARGO_DELETE_POLICY,
                "BeforeHookCreation",
            ),
        ] {
            let stated = |key| replaced.iter().filter_map(move |old| old.annotation(key));
            // The default holds only where no policy is stated, so beside others it is spelt out.
            let relies =
                |old: &&Object| old.annotation(hook).is_some() && old.annotation(policy).is_none();
            let needed = stated(policy).next().is_some() && replaced.iter().any(relies);
            annotate_union(object, hook, stated(hook));
            annotate_union(
                object,
                policy,
                stated(policy).chain(needed.then_some(default)),
            );
            if object.annotation(hook).is_some() {
                // Helm orders hooks of one weight by name, and a role must precede its binding.
                let weight = self
                    .early
                    .saturating_sub(i64::from(object.kind() == "Role"));
                object.annotate(order, &weight.to_string());
            }
        }
    }
}

/// Sets `key` to every word of the comma-separated `lists`, if there is one.
fn annotate_union<'a>(object: &mut Object, key: &str, lists: impl Iterator<Item = &'a str>) {
    let words: BTreeSet<_> = lists
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .collect();
    if !words.is_empty() {
        object.annotate(key, &Vec::from_iter(words).join(","));
    }
}
