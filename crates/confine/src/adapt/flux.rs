//! Confinement as the kustomize patches of a Flux HelmRelease, which can edit and delete what the
//! chart renders, but can neither add to it nor reach its hooks.

use std::collections::BTreeMap;

use corral_manifest::{Object, yaml};
use serde_json::{Value, json};

use super::changes::{Changes, HiddenHooks, hook};
use super::patch;

/// What to give Flux.
pub struct Patches<'a> {
    /// A strategic merge patch for the HelmRelease.
    pub helm_release: Value,
    /// New objects, to be applied beside it.
    pub beside: Vec<&'a Object>,
}

/// The patches that turn `input` into `tenant`, for the HelmRelease called `name`. They pin
/// the chart to `version`, since another version's objects would pass unconfined.
pub fn patches<'a>(
    name: &str,
    version: Option<&str>,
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
    let deletions = changes.removed.iter().map(|one| (*one, deletion(one)));
    let edits = changes.edited.iter();
    let edits = edits.map(|(before, after)| (*before, patch::between(before.value(), after)));
    let patches: Vec<_> = (deletions.chain(edits))
        .filter(|(object, _)| hook(object).is_none())
        .map(|(object, patch)| {
            let ambiguous = namesakes[&(object.kind(), object.name())] > 1;
            json!({"target": target(object, ambiguous), "patch": yaml::to_string(&patch)})
        })
        .collect();
    let mut helm_release = json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": {"name": name},
        "spec": {
            "install": {"crds": "Skip"},
            "upgrade": {"crds": "Skip"},
            "postRenderers": [{"kustomize": {"patches": patches}}],
        },
    });
    if let Some(version) = version {
        helm_release["spec"]["chart"] = json!({"spec": {"version": version}});
    }
    let mut beside = changes.added;
    beside.retain(|object| hook(object).is_none());
    Ok(Patches {
        helm_release,
        beside,
    })
}

/// The version of the chart that rendered `input`, from the `helm.sh/chart` label of one of its own
/// objects. A subchart's objects have the subchart's version.
pub fn chart_version(input: &[Object]) -> Option<String> {
    input.iter().find_map(|object| {
        let (chart, _) = crate::helm::source(object)?.split_once("/templates/")?;
        let version = object
            .label("helm.sh/chart")?
            .strip_prefix(&format!("{chart}-"))?;
        // A label cannot hold `+`, so charts write `_`.
        Some(version.replace('_', "+"))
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
    let escape = |c: char| match r"\.+*?()|[]{}^$".contains(c) {
        true => format!("\\{c}"),
        false => c.into(),
    };
    text.chars().map(escape).collect()
}
