//! What the user asked for, and the check that each resource she named exists.

use std::collections::BTreeSet;

use corral_api::{ClusterMode, ClusterRule, GroupResource, ResourcePattern, did_you_mean};
use corral_rbac::{
    Catalog, Resource, builtin,
    risk::{self, Where},
};

use super::{Error, Rules, Selection};
use crate::Subject;

/// The choices of one run. Each field is the flag of the same name.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The namespace installed into, which is always in the scope.
    pub namespace: String,
    /// The other namespaces of the scope.
    pub namespaces: Vec<String>,
    /// More of them, which are chosen by glob or selector.
    pub selection: Option<Selection>,
    /// The sidecar's image.
    pub image: Option<String>,
    /// Secrets with which to pull it.
    pub pull_secrets: Vec<String>,
    /// Whether the sidecar also answers as `kubernetes.default.svc`.
    pub host_alias: bool,
    /// Whether the sidecar passes over a namespace that answers 403, rather than fail.
    pub skip_forbidden: bool,
    /// The resources to confine; none means all.
    pub resources: Vec<ResourcePattern>,
    /// Resources to leave cluster-wide.
    pub skip_resources: Vec<ResourcePattern>,
    /// How cluster-scoped resources are read.
    pub cluster_rules: Vec<ClusterRule>,
    /// Cluster-scoped resources on which the input's rights stay whole.
    pub keep_cluster: Vec<ResourcePattern>,
    /// An existing ClusterRole to bind in place of generated ones.
    pub cluster_role: Option<String>,
    /// Who may bind the generated ClusterRoles, and so own the bindings.
    pub delegate_to: Option<Subject>,
    /// Who may use the install's custom resources in the scope.
    pub custom_resources_to: Option<Subject>,
    /// Ask nothing of an admin, and drop whatever would need one.
    pub no_cluster_objects: bool,
    /// Drop every right that lets the install escape.
    pub strict: bool,
    /// Rules to replace the install's own.
    pub rules: Option<Rules>,
    /// The name of the one account that they are for.
    pub rules_for: Option<String>,
    /// Give each account an aggregated role, which can be extended later.
    pub aggregate: bool,
    /// Keep the install's reach, and apply only `rules` and `aggregate`.
    pub cluster_wide: bool,
}

impl Options {
    /// Every namespace that is in the scope by name, in order.
    pub fn scope(&self) -> Vec<String> {
        let all: BTreeSet<_> = self.namespaces.iter().chain([&self.namespace]).collect();
        all.into_iter().cloned().collect()
    }

    /// Whether only some resources are confined.
    pub(super) fn is_partial(&self) -> bool {
        !self.resources.is_empty() || !self.skip_resources.is_empty()
    }

    pub(super) fn skips(&self, resource: &GroupResource) -> bool {
        any_matches(&self.skip_resources, resource)
    }

    pub(super) fn confines(&self, resource: &GroupResource) -> bool {
        (self.resources.is_empty() || any_matches(&self.resources, resource))
            && !self.skips(resource)
    }

    pub(super) fn keeps(&self, resource: &GroupResource) -> bool {
        any_matches(&self.keep_cluster, resource)
    }

    pub(super) fn mode(&self, resource: &GroupResource) -> Option<&ClusterMode> {
        let mut rules = self.cluster_rules.iter().rev();
        rules
            .find(|rule| rule.resource.matches(resource))
            .map(|rule| &rule.mode)
    }

    /// Refuses a resource that is misspelt or of the wrong scope. A cluster-scoped one that is
    /// named in full and unknown joins the catalog on the user's word, and is returned.
    pub(super) fn check(&self, catalog: &mut Catalog) -> Result<Vec<GroupResource>, Error> {
        self.check_strict(catalog)?;
        if let Some(selection) = &self.selection {
            selection.check(self)?;
        }
        let confined = self
            .resources
            .iter()
            .map(|pattern| ("--resources", pattern));
        let skipped = self
            .skip_resources
            .iter()
            .map(|pattern| ("--skip-resources", pattern));
        for (flag, pattern) in confined.chain(skipped) {
            if pattern.group() == "*" && matching(catalog, pattern).next().is_none() {
                return Err(unknown(flag, pattern, catalog));
            }
        }
        let kept = self
            .keep_cluster
            .iter()
            .map(|pattern| ("--keep-cluster", pattern));
        let moded = self
            .cluster_rules
            .iter()
            .map(|rule| ("--cluster-resource", &rule.resource));
        let mut declared = Vec::new();
        for (flag, pattern) in kept.chain(moded) {
            let scopes: Vec<_> = matching(catalog, pattern)
                .map(|found| found.namespaced)
                .collect();
            if scopes.is_empty()
                && !pattern.to_string().contains('*')
                && pattern.group().contains('.')
            {
                declared.push(GroupResource::new(pattern.group(), pattern.resource()));
                catalog.add(Resource {
                    group: pattern.group().into(),
                    name: pattern.resource().into(),
                    kind: pattern.resource().into(),
                    subresources: vec!["status".into()],
                    ..Resource::default()
                });
            } else if scopes.is_empty() {
                return Err(unknown(flag, pattern, catalog));
            } else if !scopes.contains(&false) {
                return Err(Error::Options(format!(
                    "{flag} is for cluster-scoped resources, and {pattern} is namespaced; to leave it cluster-wide, use --skip-resources"
                )));
            }
        }
        Ok(declared)
    }

    /// An existing role is bound whole, so `--strict` cannot take anything out of it.
    fn check_strict(&self, catalog: &Catalog) -> Result<(), Error> {
        let Some(role) = self.cluster_role.as_ref().filter(|_| self.strict) else {
            return Ok(());
        };
        let rights = builtin::cluster_role(role).unwrap_or_default();
        let findings = risk::assess(&rights, Where::Namespace, catalog);
        match findings.iter().find(|finding| finding.escapes) {
            Some(finding) => Err(Error::Options(format!(
                "--strict cannot narrow --cluster-role {role}, which can {}; choose a smaller role, or drop one of the flags",
                finding.risk.title
            ))),
            None => Ok(()),
        }
    }
}

fn any_matches(patterns: &[ResourcePattern], resource: &GroupResource) -> bool {
    patterns.iter().any(|pattern| pattern.matches(resource))
}

fn matching<'a>(
    catalog: &'a Catalog,
    pattern: &'a ResourcePattern,
) -> impl Iterator<Item = &'a Resource> {
    catalog
        .iter()
        .filter(|known| pattern.matches(&GroupResource::new(&known.group, &known.name)))
}

fn unknown(flag: &str, pattern: &ResourcePattern, catalog: &Catalog) -> Error {
    let hint = match did_you_mean(pattern.resource(), catalog.iter().map(|known| &known.name)) {
        none if none.is_empty() => "; name it in full, as in clusterissuers.cert-manager.io, or leave a whole group cluster-wide with --skip-resources 'GROUP/*'".into(),
        hint => hint,
    };
    Error::Options(format!("{flag}: no known resource matches {pattern}{hint}"))
}
