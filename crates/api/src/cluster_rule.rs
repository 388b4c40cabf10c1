//! How reads of one cluster-scoped resource are answered: `RES=MODE`.

use std::{fmt, str::FromStr};

use crate::{GroupResource, ResourcePattern, SyntaxError, did_you_mean};

/// What a list or watch of a cluster-scoped resource returns.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum ClusterMode {
    /// The request goes upstream, and RBAC answers.
    Pass,
    /// Only the objects with these names, sorted, which `resourceNames` can grant.
    Names(Vec<String>),
    /// Only the objects that carry the install's label, or are labelled as shared.
    Own,
    /// Nothing, whatever the cluster holds.
    Empty,
    /// CustomResourceDefinitions rebuilt from discovery.
    Derive,
}

impl FromStr for ClusterMode {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let (word, names) = text.split_once(':').unwrap_or((text, ""));
        match (word.trim(), names) {
            ("pass", "") => Ok(Self::Pass),
            ("own", "") => Ok(Self::Own),
            ("empty", "") => Ok(Self::Empty),
            ("derive", "") => Ok(Self::Derive),
            ("names", names) => object_names(names).map(Self::Names),
            (word, _) => Err(SyntaxError(format!(
                "{text:?} is not a mode (pass, names:a,b, own, empty or derive){}",
                did_you_mean(word, ["pass", "names", "own", "empty", "derive"])
            ))),
        }
    }
}

fn object_names(text: &str) -> Result<Vec<String>, SyntaxError> {
    let names = text
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty());
    let mut names: Vec<_> = names.map(str::to_owned).collect();
    names.sort();
    names.dedup();
    let odd = |c: char| c.is_control() || "/%*".contains(c);
    match names.iter().find(|name| name.contains(odd)) {
        Some(name) => Err(SyntaxError(format!("{name:?} is not an object's name"))),
        None if names.is_empty() => Err(SyntaxError(
            "names: needs at least one name, as in names:a,b".into(),
        )),
        None => Ok(names),
    }
}

impl fmt::Display for ClusterMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pass => f.write_str("pass"),
            Self::Names(names) => write!(f, "names:{}", names.join(",")),
            Self::Own => f.write_str("own"),
            Self::Empty => f.write_str("empty"),
            Self::Derive => f.write_str("derive"),
        }
    }
}

/// The value of one `--cluster-resource` flag.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ClusterRule {
    /// The resources that it is about.
    pub resource: ResourcePattern,
    /// How they are read.
    pub mode: ClusterMode,
}

impl ClusterRule {
    /// The rule, unless `mode` cannot apply to `resource`. `crds` stands for its long name.
    pub fn new(resource: &str, mode: ClusterMode) -> Result<Self, SyntaxError> {
        let crds = GroupResource::new("apiextensions.k8s.io", "customresourcedefinitions");
        let resource: ResourcePattern = match resource.trim() {
            "crd" | "crds" => crds.to_string().parse()?,
            other => other.parse()?,
        };
        if mode == ClusterMode::Derive
            && !(resource.matches(&crds) && resource.resource() == crds.resource)
        {
            return Err(SyntaxError(format!(
                "only customresourcedefinitions can be derived, not {resource}"
            )));
        }
        Ok(Self { resource, mode })
    }
}

impl FromStr for ClusterRule {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let (resource, mode) = text.split_once('=').ok_or_else(|| {
            SyntaxError(format!(
                "{text:?} has no mode; write RESOURCE=MODE, as in nodes=empty"
            ))
        })?;
        Self::new(resource, mode.parse()?)
    }
}

impl fmt::Display for ClusterRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.resource, self.mode)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_read_back_as_they_print() {
        for text in [
            "nodes=empty",
            "clusterissuers.cert-manager.io=own",
            "clusterroles=names:a,system:b",
            "customresourcedefinitions=derive",
        ] {
            assert_eq!(text.parse::<ClusterRule>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn faults_are_named() {
        for (text, expected) in [
            ("nodes=emtpy", "did you mean \"empty\""),
            ("nodes", "has no mode"),
            ("nodes=names:", "at least one name"),
            ("nodes=names:a/b", "not an object's name"),
            ("nodes=derive", "only customresourcedefinitions"),
            ("*=derive", "only customresourcedefinitions"),
        ] {
            let message = text.parse::<ClusterRule>().unwrap_err().to_string();
            assert!(message.contains(expected), "{text}: {message}");
        }
    }
}
