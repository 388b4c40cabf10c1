//! Gives the sidecar to the pods that an operator makes from a custom resource of the input, through
//! the fields that its profile names.

use corral_manifest::sidecar::{self, Settings};
use corral_manifest::{Object, Subject, items};
use corral_profile::ExtraContainers;
use serde_json::{Value, json};

use crate::context::Context;

/// The fields by which `object` shapes its pods, and the account that those run as.
pub(super) fn describes<'a>(
    cx: &'a Context,
    object: &Object,
) -> Option<(&'a ExtraContainers, Subject)> {
    let mut all = cx
        .profiled
        .profiles
        .iter()
        .flat_map(|(one, _)| &one.extra_containers);
    let fields = all.find(|one| object.is(one.group.as_str(), one.kind.as_str()))?;
    let name = object.text_at(fields.service_account.as_str());
    let account = Subject::account(object.namespace()?, name);
    (!name.is_empty()).then_some((fields, account))
}

/// Treats those fields as a pod, and injects the sidecar into that. The error says why it could not.
pub(super) fn inject(
    object: &mut Value,
    fields: &ExtraContainers,
    settings: &Settings,
) -> Result<(), String> {
    let lists = [
        ("containers", &fields.containers),
        ("initContainers", &fields.init_containers),
        ("volumes", &fields.volumes),
    ];
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": {}});
    for (key, field) in lists {
        let stated = object.pointer(field.as_str()).into_iter().flat_map(items);
        let mut entries = Vec::from_iter(stated.cloned());
        for client in fields.clients.iter().filter(|_| key == "containers") {
            if !entries.iter().any(|entry| entry["name"] == client.as_str()) {
                entries.push(json!({"name": client.as_str()}));
            }
        }
        pod["spec"][key] = entries.into();
    }
    sidecar::inject(&mut pod, settings).map_err(|error| error.to_string())?;
    for (key, field) in lists {
        let mut place = &mut *object;
        for step in field.as_str().split('/').skip(1) {
            if !place.is_object() && !place.is_null() {
                return Err(format!("{field} is not below a mapping"));
            }
            place = &mut place[step];
        }
        *place = pod["spec"][key].take();
    }
    Ok(())
}
