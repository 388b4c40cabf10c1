//! The sidecar's container and volumes. Its keys are in a volume that no other container mounts.

use serde_json::{Value, json};

use super::ports::Ports;
use super::security;
use super::settings::{API_HOSTS, NAME, SCOPE_KEY, ScopeSource, Settings};

pub(super) const TOKEN_VOLUME: &str = "kube-corral-token";
pub(super) const ACCOUNT_VOLUME: &str = "kube-corral-account";
const STATE_VOLUME: &str = "kube-corral-state";
const SCOPE_VOLUME: &str = "kube-corral-scope";

/// Where every container has its real token.
pub(super) const TOKEN_DIR: &str = "/var/run/secrets/kube-corral";
const ACCOUNT_DIR: &str = "/kube-corral/account";
const STATE_DIR: &str = "/kube-corral/state";
const SCOPE_DIR: &str = "/kube-corral/scope";

/// A startup probe that gave up would put the sidecar into the kubelet's back-off, and the pod would
/// start long after an outage of the API server is over.
const STARTUP_SECONDS: u32 = 24 * 60 * 60;

/// The container, with no resources and no environment. `files` are linked beside the token.
pub(super) fn sidecar(pod: &Value, ports: Ports, files: &[&str], settings: &Settings) -> Value {
    let probe = |path, period, failures| json!({"httpGet": {"path": path, "port": ports.health}, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures});
    // No readiness probe: an outage of the API server must not take the pod out of its Services.
    let mut sidecar = json!({
        "name": NAME,
        "image": settings.image,
        "restartPolicy": "Always",
        "args": arguments(ports, files, settings),
        "startupProbe": probe("/readyz", 1, STARTUP_SECONDS),
        "livenessProbe": probe("/healthz", 20, 3),
        "securityContext": security::context(pod),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": mounts(&settings.scope),
    });
    // Declared ports keep the scheduler from putting two such pods on one node.
    if pod["hostNetwork"] == true {
        sidecar["ports"] = json!([{"containerPort": ports.proxy}, {"containerPort": ports.health}]);
    }
    sidecar
}

fn arguments(ports: Ports, files: &[&str], settings: &Settings) -> Vec<String> {
    let mut arguments = vec![
        "proxy".into(),
        "--credentials=caller".into(),
        format!("--listen=127.0.0.1:{}", ports.proxy),
        format!("--health-listen=[::]:{}", ports.health),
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
    if let ScopeSource::ConfigMap(name) = &settings.scope {
        arguments.push(format!("--namespaces-config-map={name}"));
    }
    let links = ["token"].iter().chain(files);
    arguments.extend(links.map(|name| format!("--service-account-link={name}")));
    let aliases = API_HOSTS.iter().filter(|_| settings.host_alias);
    arguments.extend(aliases.map(|name| format!("--tls-name={name}")));
    arguments.extend(settings.arguments.iter().cloned());
    arguments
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
