//! Keeps one RoleBinding in each namespace that a scope selects, and in no other.
//!
//! Every write follows from two whole lists made just before it. Watches only say when to look.

mod binding;
mod follow;
mod hold;
mod journal;
mod metrics;
mod pass;
mod plan;
mod survey;
mod write;

use corral_upstream::ApiError;

pub use binding::Grant;
pub use pass::{Outcome, Reconciler};
pub use plan::{Action, Change};
pub use tokio_util::sync::CancellationToken;

/// Why nothing was changed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server gave no usable answer.
    #[error(
        "cannot ask the API server who we are: {0}; check the kubeconfig, and that the server is up"
    )]
    Unreachable(ApiError),
    /// A list failed.
    #[error(
        "cannot list {what}, so nothing was changed: {cause}{}",
        remedy(what, cause)
    )]
    List {
        /// The resource.
        what: &'static str,
        /// What the server said.
        cause: ApiError,
    },
    /// We were told to stop before the lists were in.
    #[error("stopped before anything was changed")]
    Stopped,
    /// The role does not exist.
    #[error("there is no ClusterRole {0:?}; check its name, or create it first")]
    NoRole(String),
    /// The ClusterRole that is to own the bindings cannot be used.
    #[error(
        "the ClusterRole {0:?} cannot own the bindings, so nothing was changed: {1}; it must exist, and grant needs get on it"
    )]
    Owner(String, String),
    /// The scope names the namespace of our own service account.
    #[error(
        "the scope names {0}, where grant's own service account lives; whoever gains rights there could take its token and bind the role anywhere, so run grant from a namespace outside the scope"
    )]
    InsideScope(String),
    /// The scope cannot be followed.
    #[error(transparent)]
    Scope(#[from] corral_namespaces::Error),
    /// The address for probes cannot be listened on.
    #[error("cannot listen on {0}: {1}; choose another address with --health-listen")]
    Listen(std::net::SocketAddr, std::io::Error),
}

fn remedy(what: &str, cause: &ApiError) -> String {
    match cause {
        ApiError::Forbidden(_) => {
            format!("; grant needs list and watch on {what} across the cluster")
        }
        _ => String::new(),
    }
}
