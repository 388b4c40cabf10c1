//! Confinement as the kustomize patches of a Flux HelmRelease, which can edit and delete what the
//! chart renders, but can neither add to it nor reach its hooks.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::changes::{Changes, hook};
use super::{HiddenHooks, patch};
use crate::{Object, yaml};

/// What to give Flux.
pub struct Patches<'a> {
    /// A strategic merge patch for the HelmRelease.
    pub helm_release: Value,
    /// New objects, to be applied beside it.
    pub beside: Vec<&'a Object>,
}

/// The patches that turn `input` into `tenant`, for the HelmRelease called `name`.
pub fn patches<'a>(
    name: &str,
    namespace: &'a str,
    input: &'a [Object],
    tenant: &'a [Object],
) -> Result<Patches<'a>, HiddenHooks> {
    let changes = Changes::between(input, tenant, namespace);
    changes.check_hooks()?;
    let mut namesakes = BTreeMap::<_, usize>::new();
    for object in input {
        *namesakes.entry((object.kind(), object.name())).or_default() += 1;
    }
    let deletions = changes
        .removed
        .iter()
        .map(|object| (*object, deletion(object)));
    let edits = changes
        .edited
        .iter()
        .map(|(before, after)| (*before, patch::between(before.value(), after)));
    let patches: Vec<_> = (deletions.chain(edits))
        .filter(|(object, _)| hook(object).is_none())
        .map(|(object, patch)| {
            let ambiguous = namesakes[&(object.kind(), object.name())] > 1;
            json!({"target": target(object, ambiguous), "patch": yaml::to_string(&patch)})
        })
        .collect();
    let helm_release = json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": {"name": name},
        "spec": {
            "install": {"crds": "Skip"},
            "upgrade": {"crds": "Skip"},
            "postRenderers": [{"kustomize": {"patches": patches}}],
        },
    });
    Ok(Patches {
        helm_release,
        beside: changes
            .added
            .into_iter()
            .filter(|object| hook(object).is_none())
            .collect(),
    })
}

fn deletion(object: &Object) -> Value {
    json!({"$patch": "delete", "apiVersion": object.value()["apiVersion"], "kind": object.kind(), "metadata": {"name": object.name()}})
}

/// A namespace is given only where it is needed: charts put one on cluster-scoped objects, where
/// kustomize would not match it. To kustomize, an object that states none is in `default`.
fn target(object: &Object, ambiguous: bool) -> Value {
    let mut target = json!({"group": literal(object.group()), "kind": object.kind(), "name": literal(object.name())});
    if ambiguous {
        target["namespace"] = object.namespace().unwrap_or("default").into();
    }
    target
}

/// A target's fields are regular expressions.
fn literal(text: &str) -> String {
    text.chars()
        .flat_map(|c| {
            r"\.+*?()|[]{}^$"
                .contains(c)
                .then_some('\\')
                .into_iter()
                .chain([c])
        })
        .collect()
}
