//! What a proxy is started with.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use corral_scope::Policy;

/// How long things take.
#[derive(Debug, Clone, Copy)]
pub struct Timing {
    /// How long an event waits for earlier ones from other namespaces.
    pub order_window: Duration,
    /// How often the rights behind an open watch are checked.
    pub recheck_interval: Duration,
    /// How long requests may take to finish once serving ends.
    pub drain_timeout: Duration,
}

/// Whose credentials go upstream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Credentials {
    /// The kubeconfig's, for callers who hold the proxy's random token.
    Own,
    /// Each caller's own token.
    Caller,
}

/// A service-account folder to fill for the other containers of a pod.
#[derive(Debug, Clone)]
pub struct AccountDirs {
    /// The folder that they see in the usual place.
    pub out: PathBuf,
    /// The real one.
    pub source: PathBuf,
    /// The one that the cluster mounts by itself, which may hold more files.
    pub automounted: PathBuf,
    /// The subfolder of `out` over which each container mounts its own account volume.
    pub own: PathBuf,
    /// The files that are links into that subfolder.
    pub links: Vec<String>,
}

/// Everything about a proxy but its server.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The scope.
    pub policy: Policy,
    /// More namespaces, read again when the file changes.
    pub namespaces_file: Option<PathBuf>,
    /// The name of the ConfigMap, in the context's or the pod's namespace, from which that file is mounted.
    pub namespaces_config_map: Option<String>,
    /// Whose credentials go upstream.
    pub credentials: Credentials,
    /// Where keys and the kubeconfig are kept.
    pub state_dir: PathBuf,
    /// Port 0 means the state folder's port, or else a free one.
    pub listen: SocketAddr,
    /// Where to serve probes and metrics.
    pub health_listen: Option<SocketAddr>,
    /// More names for the listener's certificate.
    pub tls_names: Vec<String>,
    /// Set in a sidecar.
    pub account: Option<AccountDirs>,
    /// Where to append a line for each request made upstream for a caller.
    pub record: Option<PathBuf>,
    /// How long things take.
    pub timing: Timing,
}
