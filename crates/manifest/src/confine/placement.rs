//! Who applies each object that is not RBAC: the tenant if she may, and otherwise the admin.

use super::{
    Error, helm,
    plan::{CRDS, Plan},
};
use crate::{
    Object,
    report::{Caution, Reason},
    roles::RBAC,
    sidecar, yaml,
};

/// Gives `object` an explicit namespace if it needs one, and refuses what cannot be confined.
pub(super) fn prepare(plan: &mut Plan, object: &mut Object) -> Result<(), Error> {
    if object.is("operators.coreos.com", "ClusterServiceVersion") {
        let cause = "its rights are inside the object and OLM grants them, so this command cannot narrow them; run `kube-corral confine` on it or on its bundle folder";
        return Err(yaml::Error::within(object, "/kind", cause).into());
    }
    if let Some((pointer, wanted)) = sidecar::malformed(object.value()) {
        let cause = format!("{} must be {wanted}", pointer[1..].replace('/', "."));
        return Err(yaml::Error::within(object, &pointer, cause).into());
    }
    let is_rbac = object.group() == RBAC;
    for ambiguity in object
        .ambiguities()
        .iter()
        .filter(|found| is_rbac || found.what == yaml::IGNORED_CONTENT)
    {
        plan.report.caution(
            Caution::AmbiguousYaml,
            format!("{object}, line {}: {}", ambiguity.line, ambiguity.what),
        );
    }
    if is_rbac {
        object.disambiguate();
    }
    // The server ignores a namespace on a cluster-scoped object, so an unknown kind can take one.
    let namespaced = plan
        .catalog
        .by_kind(object.group(), object.kind())
        .is_none_or(|resource| resource.namespaced);
    if namespaced && object.namespace().is_none() {
        object.set_namespace(&plan.options.namespace);
    }
    Ok(())
}

pub(super) fn place(plan: &mut Plan, object: Object) {
    warn_of_workload(plan, &object);
    let namespace = object.namespace().unwrap_or_default();
    let reason = match plan.catalog.by_kind(object.group(), object.kind()) {
        None => {
            plan.report.caution(
                Caution::UnknownKind,
                format!("{}.{}", object.kind(), object.group()),
            );
            if plan.in_scope(namespace) {
                Reason::ForbiddenKind
            } else {
                Reason::ForeignNamespace
            }
        }
        Some(resource) if !resource.namespaced => match cluster_reason(&object) {
            Reason::Admission if plan.options.cluster_wide => Reason::ClusterScoped,
            reason => reason,
        },
        Some(_) if !plan.in_scope(namespace) => Reason::ForeignNamespace,
        Some(resource)
            if plan
                .installer
                .may_apply(namespace, &resource.group, &resource.name) =>
        {
            return plan.keep(object);
        }
        Some(_) => Reason::ForbiddenKind,
    };
    if plan.options.no_cluster_objects && exists_already(plan, &object) {
        return plan.report.caution(Caution::AlreadyThere, &object);
    }
    if object.text_at("/spec/conversion/strategy") == "Webhook" && reason == Reason::Crd {
        plan.report
            .caution(Caution::ConversionWebhook, object.name());
    }
    let served =
        |catalog: &corral_rbac::Catalog| catalog.by_kind(object.group(), object.kind()).is_some();
    plan.report.applies_twice |= served(&plan.catalog) && !served(&plan.installer.catalog);
    plan.ask(object, reason);
}

fn warn_of_workload(plan: &mut Plan, object: &Object) {
    let Some(pod) = sidecar::pod_spec(object.value()) else {
        return;
    };
    let entries = |key| pod[key].as_array().into_iter().flatten();
    let on_node = ["hostNetwork", "hostPID", "hostIPC"]
        .iter()
        .any(|key| pod[key] == true)
        || entries("volumes").any(|volume| volume["hostPath"].is_object())
        || entries("containers")
            .chain(entries("initContainers"))
            .any(|container| container["securityContext"]["privileged"] == true);
    let outside = object
        .namespace()
        .is_some_and(|namespace| !plan.in_scope(namespace));
    for (applies, caution) in [
        (on_node, Caution::NodeAccess),
        (outside, Caution::ForeignWorkload),
        (helm::runs_later(object), Caution::LateHook),
    ] {
        if applies {
            plan.report.caution(caution, object);
        }
    }
}

fn cluster_reason(object: &Object) -> Reason {
    match (object.group(), object.kind()) {
        (CRDS, _) => Reason::Crd,
        ("", "Namespace") => Reason::Namespace,
        ("apiregistration.k8s.io", _) => Reason::ApiService,
        ("admissionregistration.k8s.io", _) => Reason::Admission,
        _ => Reason::ClusterScoped,
    }
}

/// Whether leaving `object` out loses nothing, because the cluster has it.
fn exists_already(plan: &Plan, object: &Object) -> bool {
    match cluster_reason(object) {
        Reason::Crd => object
            .name()
            .split_once('.')
            .is_some_and(|(resource, group)| plan.installer.catalog.get(group, resource).is_some()),
        Reason::Namespace => plan.in_scope(object.name()),
        _ => false,
    }
}
