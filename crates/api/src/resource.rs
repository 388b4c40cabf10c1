//! Names of resources, and the patterns that choose among them.

use std::{fmt, str::FromStr};

use wildmatch::WildMatch;

use crate::SyntaxError;

/// A resource in any version. Written as kubectl does: `pods`, `deployments.apps`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupResource {
    /// The API group; empty for the core group.
    pub group: String,
    /// The lower-case plural.
    pub resource: String,
}

impl GroupResource {
    /// The resource `resource` of `group`.
    pub fn new(group: impl Into<String>, resource: impl Into<String>) -> Self {
        Self {
            group: group.into(),
            resource: resource.into(),
        }
    }

    /// The Lease resource.
    pub fn leases() -> Self {
        Self::new("coordination.k8s.io", "leases")
    }

    /// Whether this is the Namespace resource.
    pub fn is_namespaces(&self) -> bool {
        self.group.is_empty() && self.resource == "namespaces"
    }

    /// Whether this is the Lease resource.
    pub fn is_leases(&self) -> bool {
        *self == Self::leases()
    }

    /// Whether this is a review: a question to the server, which stores nothing.
    pub fn is_review(&self) -> bool {
        ["authorization.k8s.io", "authentication.k8s.io"].contains(&self.group.as_str())
    }

    /// Whether this is the CustomResourceDefinition resource.
    pub fn is_crds(&self) -> bool {
        self.group == "apiextensions.k8s.io" && self.resource == "customresourcedefinitions"
    }
}

impl fmt::Display for GroupResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group.as_str() {
            "" => f.write_str(&self.resource),
            group => write!(f, "{}.{group}", self.resource),
        }
    }
}

/// One version of an API group. Written as in `apiVersion`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupVersion {
    /// The API group; empty for the core group.
    pub group: String,
    /// Such as `v1`.
    pub version: String,
}

impl GroupVersion {
    /// The version `version` of `group`.
    pub fn new(group: impl Into<String>, version: impl Into<String>) -> Self {
        Self {
            group: group.into(),
            version: version.into(),
        }
    }

    /// Where it is served: `/api/v1` or `/apis/apps/v1`.
    pub fn path(&self) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        format!("/{root}/{self}")
    }
}

impl fmt::Display for GroupVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group.as_str() {
            "" => f.write_str(&self.version),
            group => write!(f, "{group}/{}", self.version),
        }
    }
}

/// A choice of resources: `pods`, `deployments.apps`, `apps/*`, `*.example.com/*` or `*`.
///
/// A name with no group means that resource in every group, so `events` covers both Event
/// resources and `deployments` needs no `.apps`. `core/events` is the core group's alone.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ResourcePattern {
    text: String,
    group: String,
    resource: String,
}

impl ResourcePattern {
    /// Whether the pattern covers `resource`.
    pub fn matches(&self, resource: &GroupResource) -> bool {
        self.matches_group(&resource.group)
            && WildMatch::new(&self.resource).matches(&resource.resource)
    }

    /// Whether the pattern can cover some resource of `group`.
    pub fn matches_group(&self, group: &str) -> bool {
        WildMatch::new(&self.group).matches(group)
    }

    /// The group glob: `*` where none was given, empty for the core group.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The resource glob.
    pub fn resource(&self) -> &str {
        &self.resource
    }
}

impl FromStr for ResourcePattern {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let text = text.trim().to_lowercase();
        let (group, resource) = match (text.split_once('/'), text.split_once('.')) {
            (Some(("core", resource)), _) => ("", resource),
            (Some((group, resource)), _) | (None, Some((resource, group))) => (group, resource),
            (None, None) => ("*", text.as_str()),
        };
        let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '*');
        if resource.is_empty()
            || text.ends_with('.')
            || !resource.chars().all(plain)
            || !group.chars().all(|c| plain(c) || c == '.')
        {
            return Err(SyntaxError(format!(
                "{text:?} is not a resource; write it as pods, deployments.apps, apps/* or *.example.com/*"
            )));
        }
        Ok(Self {
            group: group.to_owned(),
            resource: resource.to_owned(),
            text,
        })
    }
}

impl fmt::Display for ResourcePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_cover_what_they_name() {
        for (pattern, group, resource, expected) in [
            ("pods", "", "pods", true),
            ("Pods", "", "pods", true),
            ("events", "events.k8s.io", "events", true),
            ("core/events", "events.k8s.io", "events", false),
            ("core/events", "", "events", true),
            ("deployments.apps", "apps", "deployments", true),
            ("deployments.apps", "apps.example.com", "deployments", false),
            ("apps/*", "apps", "replicasets", true),
            ("apps/*", "", "pods", false),
            ("*.example.com/*", "a.example.com", "widgets", true),
            ("*.example.com/*", "example.com", "widgets", false),
            ("*", "", "pods", true),
        ] {
            let parsed: ResourcePattern = pattern.parse().unwrap();
            let found = parsed.matches(&GroupResource::new(group, resource));
            assert_eq!(found, expected, "{pattern} on {resource}.{group}");
        }
    }

    #[test]
    fn malformed_patterns_are_refused() {
        for text in [
            "",
            "apps/",
            "apps/v1/deployments",
            "po ds",
            "pods.",
            ".apps",
        ] {
            assert!(text.parse::<ResourcePattern>().is_err(), "{text:?}");
        }
    }
}
