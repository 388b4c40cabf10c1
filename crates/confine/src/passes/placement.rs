//! Decides who applies each object that is not RBAC: the tenant if allowed, or else the admin.

use corral_api::GroupResource;
use corral_manifest::{Object, items, sidecar};
use corral_rbac::{Right, Rights};

use crate::context::{ADMISSION, API_SERVICES, CRDS, Context};
use crate::helm;
use crate::outcome::{Applier, Outcome};
use crate::report::{Caution, Finding, Reason};

/// `offered` are rights that the admin's phase gives the tenant. That phase is applied first, so
/// the tenant can use them for the install's own custom objects.
pub(crate) fn place(cx: &Context, objects: Vec<Object>, offered: &Rights) -> Outcome {
    let mut out = Outcome::default();
    for object in objects {
        let applier = applier(cx, &object, offered);
        warn(cx, &object, applier, &mut out);
        if cx.options.no_cluster_objects && exists_already(cx, &object, applier) {
            out.warn(Caution::AlreadyThere, &object);
            continue;
        }
        out.place(object, applier);
    }
    out
}

fn applier(cx: &Context, object: &Object, offered: &Rights) -> Applier {
    let namespace = object.namespace().unwrap_or_default();
    let may_apply = |group, resource| {
        cx.installer.may_apply(namespace, group, resource)
            || offered.covers(&Right::new("create", group, resource))
    };
    Applier::Admin(match cx.resource_of(object) {
        Some(known) if !known.namespaced => match (object.group(), object.kind()) {
            (CRDS, _) => Reason::Crd,
            ("", "Namespace") => Reason::Namespace,
            (API_SERVICES, _) => Reason::ApiService,
            (ADMISSION, _) if !cx.options.cluster_wide => Reason::Admission,
            _ => Reason::ClusterScoped,
        },
        _ if !cx.in_scope(namespace) => Reason::ForeignNamespace,
        Some(known) if may_apply(&known.group, &known.name) => return Applier::Tenant,
        _ => Reason::ForbiddenKind,
    })
}

fn warn(cx: &Context, object: &Object, applier: Applier, out: &mut Outcome) {
    let resource = cx.resource_of(object);
    match resource.map(|known| GroupResource::new(&known.group, &known.name)) {
        Some(own) if cx.defines(&own) => out.note(Finding::AwaitedCrd(own.to_string())),
        Some(known)
            if cx
                .installer
                .catalog
                .get(&known.group, &known.resource)
                .is_some() => {}
        _ => {
            let kind = format!("{}.{}", object.kind(), object.group());
            out.warn(Caution::UnknownKind, kind);
        }
    }
    let Some(pod) = sidecar::pod_spec(object.value()) else {
        return;
    };
    let mut containers = items(&pod["containers"]).chain(items(&pod["initContainers"]));
    let shares_host = ["hostNetwork", "hostPID", "hostIPC"].map(|key| pod[key] == true);
    if shares_host.contains(&true)
        || items(&pod["volumes"]).any(|volume| volume["hostPath"].is_object())
        || containers.any(|container| container["securityContext"]["privileged"] == true)
    {
        out.warn(Caution::NodeAccess, object);
    }
    if object.namespace().is_some_and(|name| !cx.in_scope(name)) {
        out.warn(Caution::ForeignWorkload, object);
    }
    if applier == Applier::Tenant && helm::runs_later(object) {
        out.warn(Caution::LateHook, object);
    }
}

/// Whether leaving `object` out loses nothing, because the cluster has it.
fn exists_already(cx: &Context, object: &Object, applier: Applier) -> bool {
    let is_served = |(resource, group)| cx.installer.catalog.get(group, resource).is_some();
    match applier {
        Applier::Admin(Reason::Crd) => object.name().split_once('.').is_some_and(is_served),
        Applier::Admin(Reason::Namespace) => cx.in_scope(object.name()),
        _ => false,
    }
}
