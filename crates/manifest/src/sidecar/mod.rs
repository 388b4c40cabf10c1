//! Puts the proxy into a pod, so that in-cluster clients reach the API server through it.
//!
//! A container gets no token that it lacked. The pod keeps its QoS class and its Pod Security
//! level. Injecting again with the same settings changes nothing, and a failed
//! injection leaves the object as it was.

mod bypass;
mod client;
mod container;
mod environment;
mod lists;
mod ports;
mod resources;
mod security;
mod settings;
#[cfg(test)]
mod tests;
mod workload;

use serde_json::{Value, json};

use self::lists::{entries, is_sidecar, list_mut, own_containers, upsert};
use self::settings::{API_HOSTS, SCOPE_FORMAT, SCOPE_KEY};
use self::workload::pod_spec_pointer;
pub use self::workload::service_account;
pub use self::{
    bypass::bypasses,
    client::{ACCOUNT_DIR, OWN_DIR, is_file_name},
    resources::{Amounts, Sizing},
    security::{USER, restricted},
    settings::{Error, KnownKeys, NAME, ScopeSource, Settings},
    workload::{malformed, pod_spec},
};

/// Adds the sidecar to a workload, or brings an earlier one up to date. A pod in which no container
/// has a token is left alone. Returns what may keep the pod from working through the sidecar.
pub fn inject(object: &mut Value, settings: &Settings) -> Result<Vec<String>, Error> {
    let identity = format!(
        "{}/{}",
        object["metadata"]["namespace"], object["metadata"]["name"]
    );
    let replicas = workload::replicas(object);
    let custom = !workload::is_builtin(object);
    let original = pod_spec_pointer(object)
        .and_then(|at| object.pointer_mut(at))
        .ok_or(Error::NotAWorkload)?;
    let mut pod = original.clone();
    let mut warnings = inject_pod(&mut pod, (&identity, replicas), settings)?;
    if custom && has_sidecar(&pod) {
        warnings.push("its controller must pass init containers, their restartPolicy and volumes on to its pods".into());
    }
    *original = pod;
    Ok(warnings)
}

/// Whether a workload has the sidecar.
pub fn is_injected(object: &Value) -> bool {
    pod_spec(object).is_some_and(has_sidecar)
}

/// The ConfigMap that [`ScopeSource::ConfigMap`] names.
pub fn scope_config_map(name: &str, namespace: &str, scope: &[String]) -> Value {
    let lines: String = scope.iter().flat_map(|name| [name, "\n"]).collect();
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "namespace": namespace, "annotations": {SCOPE_FORMAT: "1"}},
        "data": {SCOPE_KEY: lines},
    })
}

/// The fields to merge into a pod spec that we never see; `app` stands for each of its containers.
pub fn snippet(settings: &Settings) -> Value {
    let mut pod = json!({"containers": [{"name": "app"}]});
    let settings = Settings {
        account_automounts: true,
        ..settings.clone()
    };
    inject_pod(&mut pod, ("", 1), &settings).expect("nothing in a bare pod can conflict");
    pod
}

fn has_sidecar(pod: &Value) -> bool {
    entries(pod, "initContainers").any(is_sidecar)
}

fn inject_pod(
    pod: &mut Value,
    (identity, replicas): (&str, u64),
    settings: &Settings,
) -> Result<Vec<String>, Error> {
    let automounts = pod["automountServiceAccountToken"]
        .as_bool()
        .unwrap_or(settings.account_automounts);
    let mut warnings: Vec<_> = own_containers(pod).filter_map(client::warning).collect();
    if !own_containers(pod).any(|container| client::can_redirect(container, automounts)) {
        warnings.push("no container has a token at the usual path, so it gets no sidecar".into());
        return Ok(warnings);
    }
    if own_containers(pod).any(|container| container["name"] == NAME) {
        return Err(Error::NameTaken);
    }
    if pod["os"]["name"] == "windows" || pod["nodeSelector"]["kubernetes.io/os"] == "windows" {
        return Err(Error::Windows);
    }
    let ports = ports::choose(pod, identity, settings.host_alias)?;
    if pod["hostNetwork"] == true {
        warnings.push(format!(
            "it uses the host's network, so the sidecar takes ports {} and {} of the node",
            ports.proxy, ports.health
        ));
    }
    let [mut env, env_from] = match entries(pod, "initContainers").find(|one| is_sidecar(one)) {
        // The others have been redirected, and no longer say where the server is.
        Some(earlier) => ["env", "envFrom"].map(|key| entries(earlier, key).cloned().collect()),
        None => {
            let clients = own_containers(pod).filter(|one| client::can_redirect(one, automounts));
            environment::upstream(&Vec::from_iter(clients), &settings.known_keys)
        }
    };
    list_mut(pod, "initContainers")?.retain(|container| !is_sidecar(container));
    let aliases = if settings.host_alias {
        &API_HOSTS[..]
    } else {
        &[]
    };
    environment::avoid(&mut env, aliases);
    for key in ["initContainers", "containers"] {
        for container in list_mut(pod, key)?
            .iter_mut()
            .filter(|container| client::can_redirect(container, automounts))
        {
            environment::redirect(container, (ports.proxy, aliases), &settings.known_keys)?;
            client::remount(container)?;
        }
    }
    let files = Vec::from_iter(client::other_files(pod));
    let mut sidecar = container::sidecar(pod, ports, &files, settings);
    let resources = resources::choose((pod, replicas), &settings.sizing, &mut warnings);
    for (key, value) in [
        ("resources", resources),
        ("env", env.into()),
        ("envFrom", env_from.into()),
    ] {
        if value != json!({}) && value != json!([]) {
            sidecar[key] = value;
        }
    }
    // First, so that the other init containers wait for its startup probe.
    list_mut(pod, "initContainers")?.insert(0, sidecar);
    for volume in container::volumes(&settings.scope) {
        upsert(list_mut(pod, "volumes")?, "name", volume);
    }
    for secret in &settings.pull_secrets {
        upsert(
            list_mut(pod, "imagePullSecrets")?,
            "name",
            json!({"name": secret}),
        );
    }
    if settings.host_alias {
        ports::alias_api_host(pod)?;
    }
    Ok(warnings)
}
