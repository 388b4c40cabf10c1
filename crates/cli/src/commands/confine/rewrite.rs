//! The flags that shape a rewrite, shared by `confine` and the adapters for Helm, kustomize and Flux.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use corral_api::{ClusterMode, ClusterRule, ResourcePattern, SyntaxError};
use corral_manifest::{
    Object, Report, Subject,
    confine::{Confined, Options, Selection, confine, confine_bundle},
};
use corral_scope::{OnForbidden, Policy};

use super::installer;
use crate::input;
use crate::names::{namespace, role};
use crate::{cluster::ClusterArgs, scope::ScopeArgs, stderr};

#[derive(Debug, Clone, clap::Args)]
#[command(
    mut_arg("namespaces", |arg| arg.help("The other namespaces of the scope, as names or globs: a,b,'team-*'")),
    mut_arg("namespaces_file", |arg| arg.help("More names or globs, one a line")),
    mut_arg("skip_resources", |arg| arg.help("Resources to leave cluster-wide"))
)]
pub(crate) struct RewriteArgs {
    /// The namespace installed into; always in the scope
    #[arg(long, short, value_name = "NAME", value_parser = namespace)]
    pub(crate) namespace: String,
    /// The image of kube-corral; needed if a workload gets the sidecar, or grant must run
    #[arg(long, value_name = "REF", value_parser = image)]
    image: Option<String>,
    /// A Secret with which to pull that image; repeatable
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    image_pull_secret: Vec<String>,
    /// Have the sidecar also answer as kubernetes.default.svc, for clients that know no other address
    #[arg(long)]
    host_alias: bool,
    /// With a glob, skip list or selector: the admin's namespace in which grant runs [default: a new kube-corral-NAMESPACE]
    #[arg(long, value_name = "NAME", value_parser = namespace)]
    grant_namespace: Option<String>,
    /// Ask no cluster, and assume that you hold the built-in admin role in the scope
    #[arg(long)]
    pub(crate) offline: bool,
    /// Bind the accounts to this existing ClusterRole in the scope, and generate none
    #[arg(long, value_name = "NAME", value_parser = role)]
    cluster_role: Option<String>,
    /// Let this tenant bind the install's ClusterRoles, so that the bindings are hers: user:NAME, group:NAME or serviceaccount:NS/NAME
    #[arg(long, value_name = "SUBJECT")]
    delegate_to: Option<Subject>,
    /// Let this tenant use the install's custom resources in the scope
    #[arg(long, value_name = "SUBJECT")]
    custom_resources_to: Option<Subject>,
    /// Keep the input's rights on this cluster-scoped resource, also under a wildcard; repeatable
    #[arg(long, value_name = "RESOURCE", value_delimiter = ',', value_parser = cluster_resource)]
    keep_cluster: Vec<ResourcePattern>,
    /// Ask nothing of an admin: keep what you hold, and list what is lost
    #[arg(long, conflicts_with_all = ["delegate_to", "custom_resources_to", "keep_cluster"])]
    no_cluster_objects: bool,
    /// Go on despite the losses of --no-cluster-objects
    #[arg(long)]
    accept_losses: bool,
    /// Drop every right that would let the install escape its scope
    #[arg(long)]
    strict: bool,
    /// Replace the install's rules with these, as far as it held them: the output of learn, Roles and ClusterRoles, or a list of rules
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// The one service account that --rules is for [default: those that the file binds, or else all]
    #[arg(long, value_name = "NAME", requires = "rules")]
    rules_for: Option<String>,
    /// Give each account an aggregated role, to which extend adds rights with no reinstall
    #[arg(long, conflicts_with_all = ["cluster_role", "no_cluster_objects"])]
    aggregate: bool,
    /// Apply only --rules and --aggregate: the same reach, smaller rights, no sidecar
    #[arg(long, conflicts_with_all = ["cluster_role", "no_cluster_objects", "delegate_to", "keep_cluster", "strict"])]
    pub(super) cluster_wide: bool,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    pub(crate) cluster: ClusterArgs,
}

impl RewriteArgs {
    /// Confines `objects`, asking the cluster about the installer unless there is none.
    pub(crate) async fn rewrite(&self, objects: Vec<Object>) -> Result<Confined> {
        let options = self.options()?;
        let installer = installer::find(self, &options).await?;
        Ok(confine(objects, &options, installer)?)
    }

    /// Does the same for the manifests of an OLM bundle.
    pub(super) async fn rewrite_bundle(&self, objects: Vec<Object>) -> Result<Confined> {
        let options = self.options()?;
        let installer = installer::find(self, &options).await?;
        Ok(confine_bundle(objects, &options, installer)?)
    }

    /// Prints the losses, if any, and returns whether the run may go on.
    pub(crate) fn check_losses(&self, report: &Report) -> bool {
        let losses = report.losses();
        if !losses.is_empty() {
            stderr::say(&format!(
                "Lost for want of an admin:\n  {}",
                losses.join("\n  ")
            ));
        }
        let accepted = losses.is_empty() || self.accept_losses;
        if !accepted {
            stderr::say(
                "Nothing was written. Add --accept-losses to go on, or drop --no-cluster-objects to ask the admin.",
            );
        }
        accepted
    }

    /// The namespaces that are in the scope for certain, and those that the cluster must choose.
    fn namespaces(&self, policy: &Policy) -> Result<(Vec<String>, Option<Selection>)> {
        let selector = policy.namespace_selector.clone();
        let (names, patterns) = match selector {
            Some(_) => (Vec::new(), policy.namespaces.clone()),
            None => (
                policy.names().into_iter().map(Into::into).collect(),
                policy.globs().cloned().collect(),
            ),
        };
        ensure!(
            !patterns.is_empty() || self.grant_namespace.is_none(),
            "--grant-namespace is for a scope by glob, skip list or selector; a list of names needs no grant"
        );
        let selection = (!patterns.is_empty()).then(|| Selection {
            patterns,
            skip: policy.skip_namespaces.clone(),
            selector,
            grant_namespace: self.grant_namespace.clone(),
        });
        Ok((names, selection))
    }

    fn options(&self) -> Result<Options> {
        let scope = self.scope.load()?;
        let policy = scope.with_file()?;
        let (names, selection) = self.namespaces(&policy)?;
        if self.cluster_wide {
            ensure!(
                self.rules.is_some() || self.aggregate,
                "--cluster-wide changes nothing by itself; add --rules FILE, --aggregate or both"
            );
            ensure!(
                policy.namespaces.is_empty()
                    && policy.resources.is_empty()
                    && policy.skip_resources.is_empty()
                    && policy.cluster_resources.is_empty(),
                "--cluster-wide keeps the install's reach, so it takes no scope; drop it, or the scope flags"
            );
        }
        Ok(Options {
            namespace: self.namespace.clone(),
            namespaces: names,
            selection,
            image: self.image.clone(),
            pull_secrets: self.image_pull_secret.clone(),
            host_alias: self.host_alias,
            skip_forbidden: scope.chose_on_forbidden && policy.on_forbidden == OnForbidden::Skip,
            resources: policy.resources,
            skip_resources: policy.skip_resources,
            cluster_rules: policy.cluster_resources,
            keep_cluster: self.keep_cluster.clone(),
            cluster_role: self.cluster_role.clone(),
            delegate_to: self.delegate_to.clone(),
            custom_resources_to: self.custom_resources_to.clone(),
            no_cluster_objects: self.no_cluster_objects,
            strict: self.strict,
            rules: self.rules.as_deref().map(input::rules).transpose()?,
            rules_for: self.rules_for.clone(),
            aggregate: self.aggregate,
            cluster_wide: self.cluster_wide,
        })
    }
}

fn image(text: &str) -> Result<String> {
    ensure!(
        !text.is_empty() && !text.contains(char::is_whitespace),
        "write it as REGISTRY/NAME:TAG"
    );
    Ok(text.into())
}

/// Takes the same spellings as `--cluster-resource`.
fn cluster_resource(text: &str) -> Result<ResourcePattern, SyntaxError> {
    ClusterRule::new(text, ClusterMode::Pass).map(|rule| rule.resource)
}
