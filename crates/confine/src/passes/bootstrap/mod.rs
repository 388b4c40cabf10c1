//! Keeps an install's webhooks from blocking the install itself.
//!
//! Helm applies a chart's webhooks after its workloads. Here the admin applies them first, and the
//! tenant the workloads, perhaps days later. A webhook that fails closed would refuse the objects
//! that bring its own server up, so it gets a match condition that passes over those requests. A
//! webhook that matches none of them is left as it is.

mod request;

use std::collections::BTreeSet;

use corral_manifest::{Object, hook, items, sidecar};
use serde_json::{Value, json};

use self::request::{Name, Request, is_subset};
use crate::context::{ADMISSION, Context};
use crate::{Phase, Phases, outcome::Outcome, report::Caution};

pub(super) const CONDITION: &str = "kube-corral/own-objects";
const CREATE: &[&str] = &["CREATE"];
const WRITE: &[&str] = &["CREATE", "UPDATE"];

pub(crate) fn unblock(cx: &Context, mut phases: Phases) -> (Phases, Outcome) {
    let (mut out, mut conditions) = (Outcome::default(), Vec::new());
    let admin = phases[Phase::Admin].iter().enumerate();
    for (index, object) in admin.filter(|(_, object)| object.group() == ADMISSION) {
        let webhooks = items(&object.value()["webhooks"]).enumerate();
        for (at, webhook) in webhooks.filter(|(_, one)| one["failurePolicy"] != "Ignore") {
            let needed = needed_by(cx, &phases, &webhook["clientConfig"]["service"]);
            let blocked = needed.iter().filter(|request| request.may_reach(webhook));
            let blocked = Vec::from_iter(BTreeSet::from_iter(blocked.map(Request::expression)));
            if !blocked.is_empty() {
                conditions.push((index, at, format!("!({})", blocked.join(" || "))));
                out.warn(Caution::WebhookSkipsOwn, object);
            }
        }
    }
    for (index, at, expression) in conditions {
        phases[Phase::Admin][index].edit(|value| {
            let list = &mut value["webhooks"][at]["matchConditions"];
            let others = items(list).filter(|old| old["name"] != CONDITION).cloned();
            let ours = json!({"name": CONDITION, "expression": expression});
            *list = others.chain([ours]).collect();
        });
    }
    (phases, out)
}

/// The requests that must pass before `service` has a server, if the install is what serves it.
fn needed_by<'a>(cx: &'a Context, phases: &'a Phases, service: &Value) -> Vec<Request<'a>> {
    let is_beside =
        |one: &&Object| (one.namespace()).is_some_and(|own| service["namespace"] == own);
    let beside = || phases.installed().filter(is_beside);
    let own_service =
        beside().find(|object| object.is("", "Service") && service["name"] == object.name());
    // With no such Service in the input, any workload of its namespace may be the server.
    let selector = own_service.map_or(&Value::Null, |service| &service.value()["spec"]["selector"]);
    let servers: Vec<_> = beside()
        .filter(|object| pod_labels(object).is_some_and(|labels| is_subset(selector, labels)))
        .collect();
    if servers.is_empty() {
        return Vec::new();
    }
    let about = |object: &'a Object, operations| {
        let resource = cx.resource_of(object)?;
        let name = match object.text_at("/metadata/name") {
            "" => Name::Prefix(object.name().into()),
            name => Name::Exact(name),
        };
        Some(Request {
            group: &resource.group,
            resource: &resource.name,
            namespace: object.namespace()?,
            name,
            operations,
            labels: &object.value()["metadata"]["labels"],
        })
    };
    // A hook that runs after the install may count on the webhook, as it does under Helm.
    let installed = || phases.tenant().iter().filter(|one| !runs_afterward(one));
    let mut requests = Vec::from_iter(installed().filter_map(|object| about(object, CREATE)));
    // A Job may make the server's certificate, and Helm waits for those that are hooks.
    let jobs = installed().filter(|object| object.is("batch", "Job"));
    for object in servers.into_iter().chain(jobs).chain(own_service) {
        if let Some(request) = about(object, WRITE) {
            requests.retain(|other| !other.is_about_same(&request));
            requests.extend(consequences(object, &request));
            requests.push(request);
        }
    }
    requests
}

fn runs_afterward(object: &Object) -> bool {
    hook::events(object).is_some_and(|events| {
        let mut events = events.split(',').map(|event| event.trim().to_lowercase());
        events.all(|event| event.starts_with("post") || event.starts_with("test"))
    })
}

/// The labels of a workload's pods, or `None` for any other object.
fn pod_labels(object: &Object) -> Option<&Value> {
    sidecar::pod_spec(object.value())?;
    Some(match object.kind() {
        "Pod" => &object.value()["metadata"]["labels"],
        _ => &object.value()["spec"]["template"]["metadata"]["labels"],
    })
}

/// What Kubernetes' controllers, scheduler and kubelet write to make a workload or a Service work.
fn consequences<'a>(object: &'a Object, own: &Request<'a>) -> Vec<Request<'a>> {
    let child = |group, resource, name, labels| Request {
        group,
        resource,
        name,
        labels,
        ..own.clone()
    };
    let prefix = match (&own.name, object.kind()) {
        (Name::Exact(name), kind) if kind != "Pod" => Name::Prefix(format!("{name}-")),
        (name, _) => name.clone(),
    };
    let Some(labels) = pod_labels(object) else {
        return vec![
            child("", "endpoints", own.name.clone(), own.labels),
            child("discovery.k8s.io", "endpointslices", prefix, own.labels),
        ];
    };
    let account = Name::Exact(sidecar::service_account(object.value()).unwrap_or_default());
    let mut requests = vec![
        child("", "pods", prefix.clone(), labels),
        child("", "pods/binding", prefix.clone(), &Value::Null),
        child("", "pods/status", prefix.clone(), labels),
        child("", "serviceaccounts/token", account, &Value::Null),
    ];
    match object.kind() {
        "Deployment" => requests.push(child("apps", "replicasets", prefix, labels)),
        "StatefulSet" | "DaemonSet" => {
            requests.push(child("apps", "controllerrevisions", prefix, labels))
        }
        "Job" => requests.push(child("batch", "jobs/status", own.name.clone(), own.labels)),
        _ => {}
    }
    for claim in items(&object.value()["spec"]["volumeClaimTemplates"]) {
        let template = claim["metadata"]["name"].as_str().unwrap_or_default();
        let name = Name::Prefix(format!("{template}-{}-", object.name()));
        for resource in ["persistentvolumeclaims", "persistentvolumeclaims/status"] {
            requests.push(child("", resource, name.clone(), &Value::Null));
        }
    }
    requests
}
