//! Puts the proxy into a pod, so that in-cluster clients reach the API server through it.
//!
//! A container gets no token that it lacked. The sidecar passes the `restricted` Pod Security level
//! under any user id. Injecting again with the same settings changes nothing, and a failed
//! injection leaves the object as it was.

mod bypass;
mod client;
mod container;
mod lists;
mod ports;
#[cfg(test)]
mod tests;
mod workload;

use serde_json::{Value, json};

use self::lists::{entries, list_mut, upsert};
use self::workload::pod_spec_pointer;
pub use self::workload::service_account;
pub(crate) use self::{
    bypass::bypasses,
    container::restricted,
    workload::{malformed, pod_spec},
};

/// The name of the injected container.
pub(crate) const NAME: &str = "kube-corral";

/// The key of the scope's ConfigMap, and so the name of the file in its volume.
const SCOPE_KEY: &str = "namespaces";
/// The annotation that marks that ConfigMap as ours, with the version of its format.
const SCOPE_FORMAT: &str = "kube-corral/scope-format";
/// The name that some clients use whatever the environment says.
const API_HOST: &str = "kubernetes.default.svc";

/// What to inject.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// The sidecar's image.
    pub(crate) image: String,
    /// Secrets to add to the pod's `imagePullSecrets`.
    pub(crate) pull_secrets: Vec<String>,
    /// Where the sidecar learns its namespaces.
    pub(crate) scope: ScopeSource,
    /// More arguments for `proxy`.
    pub(crate) arguments: Vec<String>,
    /// Also answer as `kubernetes.default.svc:443`.
    pub(crate) host_alias: bool,
    /// False if the pod's ServiceAccount sets `automountServiceAccountToken: false`.
    pub(crate) account_automounts: bool,
}

/// Where a sidecar learns its namespaces.
#[derive(Clone, Debug)]
pub(crate) enum ScopeSource {
    /// From the ConfigMap of this name, made by [`scope_config_map`], following its changes.
    ConfigMap(String),
    /// From its arguments: a hook runs before the ConfigMap exists.
    Arguments(Vec<String>),
    /// From this annotation of its pod, in which an empty list is an error.
    Annotation(&'static str),
}

/// Why a sidecar cannot be injected.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub(crate) enum Error {
    /// The object has no pod spec.
    #[error("it has no pod spec with containers")]
    NotAWorkload,
    /// A field has the wrong type.
    #[error("`{0}` in its pod spec has the wrong type")]
    Malformed(&'static str),
    /// The pod has a container with the sidecar's name.
    #[error("it has its own container named {NAME}; rename that")]
    NameTaken,
    /// The pod runs on Windows.
    #[error("it runs on Windows, and the sidecar runs only on Linux")]
    Windows,
    /// The host alias needs port 443 in the pod's own network.
    #[error("the host alias needs port 443 on the pod's own loopback, but the pod {0}")]
    NoAliasPort(&'static str),
    /// The pod mentions every port that the sidecar could use.
    #[error("its pod spec mentions every port that the sidecar could use")]
    NoFreePort,
}

/// Adds the sidecar to a workload, or brings an earlier one up to date. A pod in which no container
/// has a token is left alone. Returns what may keep the pod from working through the sidecar.
pub(crate) fn inject(object: &mut Value, settings: &Settings) -> Result<Vec<String>, Error> {
    let identity = format!(
        "{}/{}",
        object["metadata"]["namespace"], object["metadata"]["name"]
    );
    let custom = !workload::is_builtin(object);
    let original = pod_spec_pointer(object)
        .and_then(|at| object.pointer_mut(at))
        .ok_or(Error::NotAWorkload)?;
    let mut pod = original.clone();
    let mut warnings = inject_pod(&mut pod, &identity, settings)?;
    if custom && has_sidecar(&pod) {
        warnings.push("its controller must pass init containers, their restartPolicy and volumes on to its pods".into());
    }
    *original = pod;
    Ok(warnings)
}

/// Whether a workload has the sidecar.
pub(crate) fn is_injected(object: &Value) -> bool {
    pod_spec(object).is_some_and(has_sidecar)
}

/// The ConfigMap that [`ScopeSource::ConfigMap`] names.
pub(crate) fn scope_config_map(name: &str, namespace: &str, scope: &[String]) -> Value {
    let lines: String = scope.iter().flat_map(|name| [name, "\n"]).collect();
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "namespace": namespace, "annotations": {SCOPE_FORMAT: "1"}},
        "data": {SCOPE_KEY: lines},
    })
}

/// The fields to merge into a pod spec that we never see; `app` stands for each of its containers.
pub(crate) fn snippet(settings: &Settings) -> Value {
    let mut pod = json!({"containers": [{"name": "app"}]});
    let settings = Settings {
        account_automounts: true,
        ..settings.clone()
    };
    inject_pod(&mut pod, "", &settings).expect("nothing in a bare pod can conflict");
    pod
}

fn has_sidecar(pod: &Value) -> bool {
    entries(pod, "initContainers").any(is_sidecar)
}

fn is_sidecar(container: &Value) -> bool {
    container["name"] == NAME && container["restartPolicy"] == "Always"
}

/// The pod's own containers, init containers included.
fn own_containers(pod: &Value) -> impl Iterator<Item = &Value> {
    entries(pod, "initContainers")
        .filter(|container| !is_sidecar(container))
        .chain(entries(pod, "containers"))
}

fn inject_pod(pod: &mut Value, identity: &str, settings: &Settings) -> Result<Vec<String>, Error> {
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
    let sidecar = container::sidecar(pod, ports, settings);
    list_mut(pod, "initContainers")?.retain(|container| !is_sidecar(container));
    for key in ["initContainers", "containers"] {
        for container in list_mut(pod, key)?
            .iter_mut()
            .filter(|container| client::can_redirect(container, automounts))
        {
            client::redirect(container, ports.proxy)?;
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
