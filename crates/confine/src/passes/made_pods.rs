//! Gives the sidecar to the pods that an operator makes: by an admission policy where the cluster has
//! those, and through the fields that a profile names in the input's custom resources.

use corral_guard::Injection;
use corral_manifest::sidecar::{self, Settings};
use corral_manifest::{Object, Subject, items};
use corral_profile::ExtraContainers;
use serde_json::{Value, json};

use crate::{KubeVersion, context::Context};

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

/// The policy for the pods of one of the install's accounts, and its binding, if they can be had.
pub(super) fn policy(cx: &Context, subject: &Subject, settings: &Settings) -> Option<[Object; 2]> {
    let options = cx.options;
    let version = match options.kube_version {
        Some(release) => KubeVersion::mutating_policies(release),
        None => cx.installer.mutating_policies.as_deref(),
    };
    // `--host-alias` changes more of a pod than the policy does.
    let is_possible =
        cx.has_guards() && !cx.is_bundle && !options.host_alias && options.image.is_some();
    let account = subject
        .as_account()
        .filter(|_| is_possible && cx.accounts.contains(subject))?;
    let injection = Injection {
        version: version?,
        install: cx.home,
        account,
        namespaces: &cx.scope,
        settings,
    };
    Some(injection.objects(&cx.generator.guard_name("sidecar", account)))
}
