//! Turns one of the pod's own containers toward the sidecar.
//!
//! The usual service-account folder becomes one that the sidecar fills, in which `token` is a link
//! into [`TOKEN_DIR`]. Each container has its own real token there, which the kubelet rotates.

use serde_json::{Value, json};

use super::Error;
use super::container::{ACCOUNT_VOLUME, TOKEN_DIR, TOKEN_VOLUME};
use super::lists::{entries, list_mut, upsert};

/// Where in-cluster clients look.
const ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Whether a variable gives the API server's address.
pub(super) fn is_address(variable: &Value) -> bool {
    variable["name"].as_str().is_some_and(|name| {
        matches!(
            name,
            "KUBERNETES_SERVICE_HOST" | "KUBERNETES_SERVICE_PORT" | "KUBERNETES_SERVICE_PORT_HTTPS"
        )
    })
}

/// What follows the service-account folder in a mount's path. `/var/run` is usually a link to `/run`.
fn below_account_dir(mount: &Value) -> Option<&str> {
    let path = mount["mountPath"].as_str()?.trim_end_matches('/');
    let rest = path
        .strip_prefix(ACCOUNT_DIR)
        .or_else(|| path.strip_prefix(ACCOUNT_DIR.trim_start_matches("/var")))?;
    (rest.is_empty() || rest.starts_with('/')).then_some(rest)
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

pub(super) fn redirect(container: &mut Value, port: u16) -> Result<(), Error> {
    let address = [
        json!({"name": "KUBERNETES_SERVICE_HOST", "value": "127.0.0.1"}),
        json!({"name": "KUBERNETES_SERVICE_PORT", "value": port.to_string()}),
        json!({"name": "KUBERNETES_SERVICE_PORT_HTTPS", "value": port.to_string()}),
    ];
    // First, because `$(NAME)` in a variable sees only those before it.
    let env = list_mut(container, "env")?;
    env.retain(|variable| !is_address(variable));
    env.splice(0..0, address);

    let mounts = list_mut(container, "volumeMounts")?;
    for own in mounts
        .iter_mut()
        .filter(|mount| below_account_dir(mount).is_some() && mount["name"] != ACCOUNT_VOLUME)
    {
        own["mountPath"] = TOKEN_DIR.into();
    }
    if !mounts.iter().any(|mount| mount["mountPath"] == TOKEN_DIR) {
        mounts.push(json!({"name": TOKEN_VOLUME, "mountPath": TOKEN_DIR, "readOnly": true}));
    }
    upsert(
        mounts,
        "mountPath",
        json!({"name": ACCOUNT_VOLUME, "mountPath": ACCOUNT_DIR, "readOnly": true}),
    );
    Ok(())
}
