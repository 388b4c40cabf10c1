//! The names in a kubeconfig. Tools key their own settings on them, as k9s does its read-only mode,
//! so a kubeconfig that we derive from another must keep them.

use serde_json::{Value, json};

use super::file::Context;
use super::options::given;

/// For what has no name of its own, such as a pod's service account.
const UNNAMED: &str = "kube-corral";

/// What a context, its cluster and its user are called.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ContextNames {
    /// The context's name.
    pub context: String,
    /// Its cluster's.
    pub cluster: String,
    /// Its user's.
    pub user: String,
}

impl Default for ContextNames {
    fn default() -> Self {
        Self::all(UNNAMED)
    }
}

impl ContextNames {
    /// One name for all three.
    pub fn all(name: &str) -> Self {
        Self {
            context: name.into(),
            cluster: name.into(),
            user: name.into(),
        }
    }

    pub(super) fn of(name: &str, context: &Context) -> Self {
        Self {
            context: name.into(),
            cluster: context.cluster.clone(),
            user: given(&context.user).unwrap_or(UNNAMED).into(),
        }
    }

    /// A kubeconfig with these names, whose one context joins `cluster` and `user`.
    pub fn kubeconfig(&self, cluster: &Value, user: &Value, namespace: Option<&str>) -> Value {
        let mut context = json!({"cluster": self.cluster, "user": self.user});
        if let Some(namespace) = namespace {
            context["namespace"] = namespace.into();
        }
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": self.context,
            "clusters": [{"name": self.cluster, "cluster": cluster}],
            "users": [{"name": self.user, "user": user}],
            "contexts": [{"name": self.context, "context": context}],
        })
    }
}
