//! What a proxy is started with.

use std::net::SocketAddr;
use std::path::PathBuf;

use corral_scope::Policy;

use crate::shared::Timing;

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
}

/// Everything about a proxy but its server.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The scope.
    pub policy: Policy,
    /// More namespaces, read again when the file changes.
    pub namespaces_file: Option<PathBuf>,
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
