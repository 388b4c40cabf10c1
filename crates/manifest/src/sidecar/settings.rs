//! What to inject, the names that it goes by, and why it may be refused.

use std::collections::{BTreeMap, BTreeSet};

use super::resources::Sizing;

/// The keys of the ConfigMaps and Secrets that are known, by `configMapRef` or `secretRef` and name.
pub type KnownKeys = BTreeMap<(&'static str, String), BTreeSet<String>>;

/// The name of the injected container.
pub const NAME: &str = "kube-corral";

/// The key of the scope's ConfigMap, and so the name of the file in its volume.
pub(super) const SCOPE_KEY: &str = "namespaces";
/// The annotation that marks that ConfigMap as ours, with the version of its format.
pub(super) const SCOPE_FORMAT: &str = "kube-corral/scope-format";
/// The names that some clients use whatever the environment says.
pub(super) const API_HOSTS: [&str; 4] = [
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
    "kubernetes.default",
    "kubernetes",
];

/// What to inject.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The sidecar's image.
    pub image: String,
    /// Secrets to add to the pod's `imagePullSecrets`.
    pub pull_secrets: Vec<String>,
    /// Where the sidecar learns its namespaces.
    pub scope: ScopeSource,
    /// More arguments for `proxy`.
    pub arguments: Vec<String>,
    /// Also answer as `kubernetes.default.svc:443`.
    pub host_alias: bool,
    /// False if the pod's ServiceAccount sets `automountServiceAccountToken: false`.
    pub account_automounts: bool,
    /// What decides its resources.
    pub sizing: Sizing,
    /// What the pod's `envFrom` entries are known to import.
    pub known_keys: KnownKeys,
}

/// Where a sidecar learns its namespaces.
#[derive(Clone, Debug)]
pub enum ScopeSource {
    /// From the ConfigMap of this name, made by [`scope_config_map`](super::scope_config_map), following its changes.
    ConfigMap(String),
    /// From its arguments: a hook runs before the ConfigMap exists.
    Arguments(Vec<String>),
    /// From this annotation of its pod, in which an empty list is an error.
    Annotation(&'static str),
}

/// Why a sidecar cannot be injected.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum Error {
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
