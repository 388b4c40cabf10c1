//! What the user chose to have in view. A policy says nothing of which namespaces exist.

use std::{collections::BTreeSet, fmt, str::FromStr};

use corral_api::{
    ClusterMode, ClusterRule, GroupResource, LabelSelector, NamespacePattern, ResourcePattern,
    did_you_mean,
};

use crate::Install;

/// The scope flags, with their defaults already applied.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Policy {
    /// Names and globs. None means no namespace: "every other" is spelled `*`, so that a list
    /// which shrinks to nothing can never widen the scope.
    pub namespaces: Vec<NamespacePattern>,
    /// Taken away from `namespaces`.
    pub skip_namespaces: Vec<NamespacePattern>,
    /// What a namespace's labels must also satisfy.
    pub namespace_selector: Option<LabelSelector>,
    /// Those of `namespaces` to which neither the skips nor the selector apply.
    pub always: Vec<String>,
    /// In a sidecar, its pod's namespace, which no remedy may tell anybody to leave out.
    pub home: Option<String>,
    /// The resources that get a merged view; none means all.
    pub resources: Vec<ResourcePattern>,
    /// Taken away from `resources`.
    pub skip_resources: Vec<ResourcePattern>,
    /// What a 403 from one namespace does to a request.
    pub on_forbidden: OnForbidden,
    /// Whether every namespace that a glob or selector finds at start counts as already served.
    /// A pod that restarts has no other way to know which ones its predecessor served.
    pub require_selected: bool,
    /// How cluster-scoped resources are read.
    pub cluster_resources: Vec<ClusterRule>,
    /// The install that is served, if its requests are fitted to its guards.
    pub install: Option<Install>,
}

impl Policy {
    /// Whether the namespaced `resource` gets a merged view.
    pub fn merges(&self, resource: &GroupResource) -> bool {
        (self.resources.is_empty() || self.resources.iter().any(|p| p.matches(resource)))
            && !self.skips_resource(resource)
    }

    /// Whether `namespace` is in the scope, if it exists and has the right labels.
    pub fn could_cover(&self, namespace: &str) -> bool {
        self.namespaces.iter().any(|p| p.matches(namespace)) && !self.skips(namespace)
    }

    /// The mode of the last rule about the cluster-scoped `resource`.
    pub fn cluster_mode(&self, resource: &GroupResource) -> Option<&ClusterMode> {
        let mut rules = self.cluster_resources.iter().rev();
        let rule = rules.find(|rule| rule.resource.matches(resource))?;
        Some(&rule.mode)
    }

    /// The namespaces that are given by name and not skipped.
    pub fn names(&self) -> BTreeSet<&str> {
        let names = self.namespaces.iter().filter_map(NamespacePattern::name);
        names.filter(|name| !self.skips(name)).collect()
    }

    /// Whether the scope, or what a 403 means in it, depends on the cluster's Namespace objects.
    pub fn depends_on_cluster(&self) -> bool {
        self.globs().next().is_some()
            || self.namespace_selector.is_some()
            || self.on_forbidden == OnForbidden::Fail
    }

    /// Whether `namespace` is among [`names`](Self::names).
    pub fn is_named(&self, namespace: &str) -> bool {
        self.namespaces.iter().any(|p| p.name() == Some(namespace)) && !self.skips(namespace)
    }

    /// The entries of `namespaces` that need a list of namespaces to choose from.
    pub fn globs(&self) -> impl Iterator<Item = &NamespacePattern> {
        self.namespaces.iter().filter(|p| p.name().is_none())
    }

    pub(crate) fn skips(&self, namespace: &str) -> bool {
        self.skip_namespaces.iter().any(|p| p.matches(namespace)) && !self.exempts(namespace)
    }

    pub(crate) fn skips_resource(&self, resource: &GroupResource) -> bool {
        self.skip_resources.iter().any(|p| p.matches(resource))
    }

    pub(crate) fn exempts(&self, namespace: &str) -> bool {
        self.always.iter().any(|name| name == namespace)
    }
}

/// What a 403 from one namespace does to a request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum OnForbidden {
    /// Warn, and serve the other namespaces.
    Skip,
    /// Fail if the namespace was given by name or has been [served](crate::Served), until it
    /// leaves the scope or is seen to be deleted.
    #[default]
    Fail,
}

impl FromStr for OnForbidden {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            "skip" => Ok(Self::Skip),
            "fail" => Ok(Self::Fail),
            other => Err(format!(
                "{other:?} is neither skip nor fail{}",
                did_you_mean(other, ["skip", "fail"])
            )),
        }
    }
}

impl fmt::Display for OnForbidden {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Skip => "skip",
            Self::Fail => "fail",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed<T: FromStr<Err: fmt::Debug>>(texts: &[&str]) -> Vec<T> {
        texts.iter().map(|text| text.parse().unwrap()).collect()
    }

    #[test]
    fn a_skipped_resource_is_not_merged_even_if_chosen() {
        let policy = Policy {
            resources: parsed(&["apps/*"]),
            skip_resources: parsed(&["daemonsets"]),
            ..Policy::default()
        };
        let pods = GroupResource::new("", "pods");
        assert!(policy.merges(&GroupResource::new("apps", "deployments")));
        assert!(!policy.merges(&GroupResource::new("apps", "daemonsets")));
        assert!(!policy.merges(&pods));
        assert!(Policy::default().merges(&pods));
    }

    #[test]
    fn the_last_rule_about_a_cluster_resource_decides() {
        let policy = Policy {
            cluster_resources: parsed(&["core/*=empty", "nodes=pass"]),
            ..Policy::default()
        };
        let mode = |group, resource| policy.cluster_mode(&GroupResource::new(group, resource));
        assert_eq!(mode("", "nodes"), Some(&ClusterMode::Pass));
        assert_eq!(mode("", "persistentvolumes"), Some(&ClusterMode::Empty));
        assert_eq!(mode("storage.k8s.io", "storageclasses"), None);
    }
}
