//! The install that a sidecar serves, and what is changed in its requests so that its guards allow them.

use corral_api::{ResourcePattern, WebhookLimits};

/// `--install`, and the flags that need it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Install {
    /// The install's namespace, which is the value of its label.
    pub namespace: String,
    /// The resources whose objects get the label when they are written.
    pub label_writes: Vec<ResourcePattern>,
    /// The namespaces whose Leases are kept in the install's instead.
    pub move_leases: Vec<String>,
    /// What is added to each webhook that is written.
    pub webhook_limits: Option<WebhookLimits>,
}
