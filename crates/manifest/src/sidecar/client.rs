//! Turns one of the pod's own containers toward the sidecar.
//!
//! The usual service-account folder becomes one that the sidecar fills, in which `token` is a link
//! into the subfolder [`OWN_DIR`]. Each container mounts its own real token there, and the kubelet
//! rotates it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::container::{ACCOUNT_VOLUME, TOKEN_DIR, TOKEN_VOLUME};
use super::lists::{entries, list_mut, own_containers};
use super::settings::Error;

/// Where in-cluster clients look.
pub const ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// The subfolder of [`ACCOUNT_DIR`] at which a container has its own account volume.
pub const OWN_DIR: &str = ".own";

/// One more place for the real token. Vault's injector copies the first mount with `serviceaccount`
/// in its path, and this one works by itself, even in a container that starts before the sidecar.
const INJECTOR_DIR: &str = "/var/run/secrets/kube-corral-serviceaccount";

/// What follows the service-account folder in a mount's path. `/var/run` is usually a link to `/run`.
fn below_account_dir(mount: &Value) -> Option<&str> {
    let path = mount["mountPath"].as_str()?.trim_end_matches('/');
    let rest = path
        .strip_prefix(ACCOUNT_DIR)
        .or_else(|| path.strip_prefix(ACCOUNT_DIR.trim_start_matches("/var")))?;
    let is_ours = rest.strip_prefix('/') == Some(OWN_DIR);
    (rest.is_empty() || rest.starts_with('/') && !is_ours).then_some(rest)
}

fn mounts_single_files(container: &Value) -> bool {
    entries(container, "volumeMounts")
        .filter_map(below_account_dir)
        .any(|rest| !rest.is_empty())
}

/// Whether the container has a token, in a folder that can be moved.
pub(super) fn can_redirect(container: &Value, automounts: bool) -> bool {
    let own_folder =
        entries(container, "volumeMounts").any(|mount| below_account_dir(mount).is_some());
    container.is_object() && (automounts || own_folder) && !mounts_single_files(container)
}

/// Why the container cannot use the sidecar.
pub(super) fn warning(container: &Value) -> Option<String> {
    let name = container["name"].as_str().unwrap_or_default();
    mounts_single_files(container).then(|| {
        format!("container {name} mounts single files in {ACCOUNT_DIR}, so it goes around the sidecar; mount the whole folder")
    })
}

/// The files besides the usual three that the pod's own account volumes are seen to hold.
pub(super) fn other_files(pod: &Value) -> BTreeSet<&str> {
    let mounts = own_containers(pod).flat_map(|container| entries(container, "volumeMounts"));
    let names = Vec::from_iter(
        mounts
            .filter(|mount| mount["mountPath"] == TOKEN_DIR)
            .map(|mount| &mount["name"]),
    );
    let volumes = entries(pod, "volumes").filter(|volume| names.contains(&&volume["name"]));
    let sources =
        volumes.flat_map(|volume| entries(&volume["projected"], "sources").chain([volume]));
    let sources = sources
        .filter_map(Value::as_object)
        .flat_map(|kinds| kinds.values());
    let items = sources.flat_map(|source| entries(source, "items"));
    let files = items.filter_map(|item| {
        item["path"]
            .as_str()?
            .trim_start_matches("./")
            .split('/')
            .next()
    });
    let is_other = |name: &&str| !["token", "ca.crt", "namespace"].contains(name);
    files
        .filter(is_other)
        .filter(|name| is_file_name(name))
        .collect()
}

/// Whether `text` is a plain name, as a ConfigMap's keys are.
pub fn is_file_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    text.chars().all(is_plain) && !text.trim_matches('.').is_empty()
}

pub(super) fn remount(container: &mut Value) -> Result<(), Error> {
    let mounts = list_mut(container, "volumeMounts")?;
    let nested = format!("{ACCOUNT_DIR}/{OWN_DIR}");
    let is_own_copy =
        |mount: &Value| mount["mountPath"] == nested || mount["mountPath"] == INJECTOR_DIR;
    mounts.retain(|mount| mount["name"] != ACCOUNT_VOLUME && !is_own_copy(mount));
    for own in (mounts.iter_mut()).filter(|mount| below_account_dir(mount).is_some()) {
        own["mountPath"] = TOKEN_DIR.into();
    }
    let own = mounts
        .iter()
        .find(|mount| mount["mountPath"] == TOKEN_DIR)
        .cloned();
    let own = own.unwrap_or_else(|| {
        let usual = json!({"name": TOKEN_VOLUME, "mountPath": TOKEN_DIR, "readOnly": true});
        mounts.push(usual.clone());
        usual
    });
    let own_at = |path: &str| {
        let mut mount = own.clone();
        mount["mountPath"] = path.into();
        mount
    };
    let folder = json!({"name": ACCOUNT_VOLUME, "mountPath": ACCOUNT_DIR, "readOnly": true});
    mounts.extend([own_at(INJECTOR_DIR), folder, own_at(&nested)]);
    Ok(())
}
