//! The sidecar's container and volumes. Its keys are in a volume that no other container mounts.

use serde_json::{Map, Value, json};

use super::lists::entries;
use super::ports::Ports;
use super::{API_HOST, NAME, SCOPE_KEY, ScopeSource, Settings, client, own_containers};

pub(super) const TOKEN_VOLUME: &str = "kube-corral-token";
pub(super) const ACCOUNT_VOLUME: &str = "kube-corral-account";
const STATE_VOLUME: &str = "kube-corral-state";
const SCOPE_VOLUME: &str = "kube-corral-scope";

/// The same in every container, since a link points into it.
pub(super) const TOKEN_DIR: &str = "/var/run/secrets/kube-corral";
const ACCOUNT_DIR: &str = "/kube-corral/account";
const STATE_DIR: &str = "/kube-corral/state";
const SCOPE_DIR: &str = "/kube-corral/scope";

/// The image's user.
const USER: u32 = 65_532;

pub(super) fn sidecar(pod: &Value, ports: Ports, settings: &Settings) -> Value {
    let probe = |path, period, failures| json!({"httpGet": {"path": path, "port": ports.health}, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures});
    // No readiness probe: an outage of the API server must not take the pod out of its Services.
    let mut sidecar = json!({
        "name": NAME,
        "image": settings.image,
        "restartPolicy": "Always",
        "args": arguments(ports, settings),
        "startupProbe": probe("/readyz", 1, 120),
        "livenessProbe": probe("/healthz", 20, 3),
        "resources": resources(pod),
        "securityContext": restricted(),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": mounts(&settings.scope),
    });
    // Otherwise the user is left open, for OpenShift to choose.
    if pod["securityContext"]["runAsUser"] == 0 {
        sidecar["securityContext"]["runAsUser"] = USER.into();
    }
    // Declared ports keep the scheduler from putting two such pods on one node.
    if pod["hostNetwork"] == true {
        sidecar["ports"] = json!([{"containerPort": ports.proxy}, {"containerPort": ports.health}]);
    }
    if let Some(address) = upstream_address(pod) {
        sidecar["env"] = address.into();
    }
    sidecar
}

/// A container's security context that passes the `restricted` Pod Security level.
pub(crate) fn restricted() -> Value {
    json!({
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "readOnlyRootFilesystem": true,
        "runAsNonRoot": true,
        "seccompProfile": {"type": "RuntimeDefault"},
    })
}

fn arguments(ports: Ports, settings: &Settings) -> Vec<String> {
    let mut arguments = vec![
        "proxy".into(),
        "--credentials=caller".into(),
        format!("--listen=127.0.0.1:{}", ports.proxy),
        format!("--health-listen=0.0.0.0:{}", ports.health),
        format!("--state-dir={STATE_DIR}"),
        format!("--service-account-dir={ACCOUNT_DIR}"),
        format!("--service-account-source={TOKEN_DIR}"),
        match &settings.scope {
            ScopeSource::ConfigMap(_) | ScopeSource::Annotation(_) => {
                format!("--namespaces-file={SCOPE_DIR}/{SCOPE_KEY}")
            }
            ScopeSource::Arguments(names) => format!("--namespaces={}", names.join(",")),
        },
    ];
    // To a controller, a namespace that is skipped looks like mass deletion.
    if !settings
        .arguments
        .iter()
        .any(|argument| argument.starts_with("--on-forbidden"))
    {
        arguments.push("--on-forbidden=fail".into());
    }
    arguments.extend(
        settings
            .host_alias
            .then(|| format!("--tls-name={API_HOST}")),
    );
    arguments.extend(settings.arguments.iter().cloned());
    arguments
}

/// An address for the API server that the pod set for itself, which the sidecar takes over.
fn upstream_address(pod: &Value) -> Option<Vec<Value>> {
    let address = |container| {
        Some(
            entries(container, "env")
                .filter(|v| client::is_address(v))
                .cloned()
                .collect::<Vec<_>>(),
        )
        .filter(|found| !found.is_empty())
    };
    match entries(pod, "initContainers").find(|container| super::is_sidecar(container)) {
        Some(earlier) => address(earlier),
        None => own_containers(pod).find_map(address),
    }
}

/// A quota on limits refuses a pod in which any container lacks one, so a pod that has them all
/// keeps having them all.
fn resources(pod: &Value) -> Value {
    let limited = |name: &str| {
        own_containers(pod).all(|container| !container["resources"]["limits"][name].is_null())
    };
    let limits = [("cpu", "500m"), ("memory", "512Mi")]
        .into_iter()
        .filter(|(name, _)| limited(name));
    let limits: Map<_, _> = limits
        .map(|(name, amount)| (name.into(), amount.into()))
        .collect();
    let mut resources = json!({"requests": {"cpu": "10m", "memory": "32Mi"}});
    if !limits.is_empty() {
        resources["limits"] = limits.into();
    }
    resources
}

fn mounts(scope: &ScopeSource) -> Vec<Value> {
    let mut mounts = vec![
        json!({"name": TOKEN_VOLUME, "mountPath": TOKEN_DIR, "readOnly": true}),
        json!({"name": ACCOUNT_VOLUME, "mountPath": ACCOUNT_DIR}),
        json!({"name": STATE_VOLUME, "mountPath": STATE_DIR}),
    ];
    if let ScopeSource::ConfigMap(_) | ScopeSource::Annotation(_) = scope {
        mounts.push(json!({"name": SCOPE_VOLUME, "mountPath": SCOPE_DIR, "readOnly": true}));
    }
    mounts
}

pub(super) fn volumes(scope: &ScopeSource) -> Vec<Value> {
    let in_memory =
        |name| json!({"name": name, "emptyDir": {"medium": "Memory", "sizeLimit": "4Mi"}});
    // What the ServiceAccount admission plugin would mount. The server gives exactly this lifetime
    // a grace period, for clients that never reload their token.
    let token = json!({"name": TOKEN_VOLUME, "projected": {"sources": [
        {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}]}},
    ]}});
    let mut volumes = vec![token, in_memory(ACCOUNT_VOLUME), in_memory(STATE_VOLUME)];
    if let ScopeSource::ConfigMap(name) = scope {
        volumes.push(json!({"name": SCOPE_VOLUME, "configMap": {"name": name}}));
    }
    if let ScopeSource::Annotation(key) = scope {
        let field =
            json!({"apiVersion": "v1", "fieldPath": format!("metadata.annotations['{key}']")});
        let items = json!([{"path": SCOPE_KEY, "fieldRef": field}]);
        volumes.push(json!({"name": SCOPE_VOLUME, "downwardAPI": {"items": items}}));
    }
    volumes
}
