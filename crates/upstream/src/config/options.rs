//! What loading starts from, and how it fails.

use std::io;
use std::path::PathBuf;

/// kubectl's flags of the same names.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The one file to read, in place of `KUBECONFIG` and `~/.kube/config`.
    pub kubeconfig: Option<PathBuf>,
    /// The context, in place of the current one.
    pub context: Option<String>,
    /// The user to impersonate.
    pub as_user: Option<String>,
    /// The groups to impersonate.
    pub as_groups: Vec<String>,
    /// The UID to impersonate.
    pub as_uid: Option<String>,
    /// Where a pod's `token`, `ca.crt` and `namespace` are, if not in the usual place.
    pub service_account_dir: Option<PathBuf>,
}

/// Why there is no server to talk to.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    /// Nothing names a cluster.
    #[error(
        "no cluster is configured: no file at $KUBECONFIG or ~/.kube/config has a context, and this is not a pod; give --kubeconfig"
    )]
    NotFound,
    /// A file cannot be read.
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A file is no kubeconfig.
    #[error("{} is not a kubeconfig: {problem}", path.display())]
    Malformed {
        /// The file.
        path: PathBuf,
        /// What is wrong, and where.
        problem: String,
    },
    /// The settings are incomplete or contradict each other.
    #[error("{0}")]
    Invalid(String),
}

pub(super) type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// To Go, an empty field is an absent one.
pub(super) fn given(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}
