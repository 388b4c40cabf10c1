//! Judges the objects that are not RBAC, by what they do to other tenants once they are applied.
//!
//! A default class stops being the default, since the install works without that. Under `--strict`,
//! an object that leads out of the scope is left out.

use corral_manifest::{Object, items};
use corral_rbac::{Catalog, Right, Rights, risk::Where};
use serde_json::Value;

use crate::context::{ADMISSION, API_SERVICES, CRDS, Context};
use crate::report::{Caution, Effect, Escape, Finding};
use crate::{outcome::Outcome, rights::escaping};

/// Namespace labels that switch off a check on pods, with the start of a value that does so.
const UNCHECKED: [(&str, &str); 4] = [
    ("pod-security.kubernetes.io/enforce", "privileged"),
    ("pod-security.kubernetes.io/enforce-version", "v1."),
    ("openshift.io/run-level", ""),
    ("security.openshift.io/scc.podSecurityLabelSync", "false"),
];

const PLACEMENT: [&str; 3] = [
    "scheduler.alpha.kubernetes.io/",
    "openshift.io/node-selector",
    "openshift.io/sa.scc.",
];

pub(crate) fn judge(cx: &Context, objects: Vec<Object>) -> (Vec<Object>, Outcome) {
    let (mut kept, mut out) = (Vec::new(), Outcome::default());
    // Under `--no-cluster-objects`, whatever would need an admin is left out anyway.
    if cx.options.cluster_wide || cx.options.no_cluster_objects {
        return (objects, out);
    }
    for mut object in objects {
        match way_out(cx, &object) {
            Some(escape) if cx.options.strict => {
                out.note(Finding::Withheld(escape, object.to_string()));
                continue;
            }
            Some(escape) => out.escape(escape, &object, ""),
            None => {}
        }
        out.add(effects(cx, &mut object));
        kept.push(object);
    }
    (kept, out)
}

/// How `object` lets the install out of its scope, if it does.
fn way_out(cx: &Context, object: &Object) -> Option<Escape> {
    let Some(known) = cx.resource_of(object) else {
        // The server ignores a namespace on a cluster-scoped object, so this one may be anything.
        return Some(Escape::UnjudgedObject);
    };
    if known.namespaced {
        let create = Rights::from_iter([Right::new("create", &known.group, &known.name)]);
        return match object.namespace() {
            Some(namespace) if !cx.in_scope(namespace) => Some(Escape::ForeignObject),
            _ => (!escaping(cx, &create, Where::Namespace).is_empty()).then_some(Escape::OlmObject),
        };
    }
    // A policy can quote its parameter in a refusal, and the server checks only who may bind it.
    let parameters = object.text_at("/spec/paramRef/namespace");
    match (object.group(), object.kind()) {
        ("", "Namespace") => namespace_way_out(cx, object),
        ("", "PersistentVolume") => Some(Escape::Volume),
        (ADMISSION, _) if !parameters.is_empty() && !cx.in_scope(parameters) => {
            Some(Escape::ForeignParameters)
        }
        (API_SERVICES, _) if replaces_api(object.text_at("/spec/group")) => {
            Some(Escape::UnjudgedObject)
        }
        (CRDS | ADMISSION | API_SERVICES, _) | ("flowcontrol.apiserver.k8s.io", _) => None,
        (_, kind) if kind.ends_with("Class") || kind == "CSIDriver" => None,
        (group, _) => {
            let own = cx.defines(&corral_api::GroupResource::new(group, &known.name));
            (!own).then_some(Escape::UnjudgedObject)
        }
    }
}

/// Whether an APIService for `group` would take the place of Kubernetes or of a common add-on.
/// Kubernetes defines the metrics APIs, but leaves it to an add-on to serve them.
pub(crate) fn replaces_api(group: &str) -> bool {
    let is_taken = Catalog::builtin().is_builtin_group(group) || Catalog::is_common_group(group);
    is_taken && !group.ends_with("metrics.k8s.io")
}

fn namespace_way_out(cx: &Context, namespace: &Object) -> Option<Escape> {
    let lifts = |(key, start): &(&str, &str)| {
        (namespace.label(key)).is_some_and(|value| value.starts_with(start))
    };
    let metadata = &namespace.value()["metadata"];
    let is_marked = |key: &&str| metadata[key].as_object().is_some_and(|all| !all.is_empty());
    // These choose the nodes, the tolerations and the user ids that its pods may have.
    let mut annotations = metadata["annotations"].as_object().into_iter().flatten();
    let places_pods =
        annotations.any(|(key, _)| PLACEMENT.iter().any(|start| key.starts_with(start)));
    if UNCHECKED.iter().any(lifts) || places_pods {
        return Some(Escape::PrivilegedNamespace);
    }
    let changes_it = ["labels", "annotations"].iter().any(is_marked);
    (changes_it && !cx.in_scope(namespace.name())).then_some(Escape::ForeignObject)
}

/// Records how others come to depend on `object`, or removes that where nothing needs it.
fn effects(cx: &Context, object: &mut Object) -> Outcome {
    let mut out = Outcome::default();
    let spec = &object.value()["spec"];
    // With one version there is nothing to convert, so the webhook is never called.
    let converts =
        spec["conversion"]["strategy"] == "Webhook" && items(&spec["versions"]).count() > 1;
    let is_cluster_scoped = cx
        .resource_of(object)
        .is_some_and(|known| !known.namespaced);
    match (object.group(), object.kind()) {
        (CRDS, _) if converts => out.effect(Effect::Conversion, object.name()),
        (API_SERVICES, _) => out.effect(Effect::ApiService, object.name()),
        ("flowcontrol.apiserver.k8s.io", _) | (_, "CSIDriver") => {
            out.effect(Effect::ClusterSetting, &*object)
        }
        ("", "Namespace") if object.label(UNCHECKED[0].0) == Some("baseline") => {
            out.warn(Caution::SetsAdminLimits, &*object)
        }
        ("", "ResourceQuota" | "LimitRange") => out.warn(Caution::SetsAdminLimits, &*object),
        (_, "PriorityClass" | "StorageClass" | "RuntimeClass") if is_cluster_scoped => {
            out.warn(Caution::OffersClass, &*object)
        }
        _ => {}
    }
    if is_cluster_scoped && is_default(object) {
        let known = cx.resource_of(object);
        let resource = known.map(|known| corral_api::GroupResource::new(&known.group, &known.name));
        if resource.is_some_and(|resource| cx.options.keeps(&resource)) {
            out.effect(Effect::DefaultClass, &*object);
        } else {
            object.edit(clear_default);
            out.warn(Caution::NotDefault, &*object);
        }
    }
    out
}

/// Whether `class` is the cluster's default.
pub(crate) fn is_default(class: &Object) -> bool {
    let annotations = class.value()["metadata"]["annotations"].as_object();
    let mut annotations = annotations.into_iter().flatten();
    class.value()["globalDefault"] == true
        || annotations.any(|(key, value)| marks_default(key, value))
}

/// Takes away what makes a class the cluster's default.
pub(crate) fn clear_default(class: &mut Value) {
    if class["globalDefault"] == true {
        class["globalDefault"] = false.into();
    }
    let annotations = class.pointer_mut("/metadata/annotations");
    for (key, value) in annotations
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten()
    {
        if marks_default(key, value) {
            *value = "false".into();
        }
    }
}

fn marks_default(annotation: &str, value: &Value) -> bool {
    annotation.ends_with("is-default-class") && *value != "false"
}
