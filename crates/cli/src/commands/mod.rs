//! The commands, a module each.

mod adapters;
mod audit;
mod confine;
mod diff;
mod doctor;
mod extend;
mod from_capsule;
mod gateway;
mod grant;
mod kubeconfig;
mod learn;
mod manual;
mod proxy;
mod run;
mod unlabel;

use std::process::ExitCode;

use anyhow::Result;
use tracing::level_filters::LevelFilter;

#[derive(Debug, clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one in a process")]
pub(crate) enum Command {
    /// Run a command that sees only the scope, through a private proxy
    Run(run::Args),
    /// Serve the scope until told to stop, and write a kubeconfig that leads to it
    Proxy(proxy::Args),
    /// Serve one endpoint at which each user's cluster-wide reads show the namespaces they may read
    Gateway(gateway::Args),
    /// Show what this identity sees and lacks in a scope, and the RBAC that closes each gap
    Doctor(doctor::Args),
    /// Show what each account of an install or a cluster can do, and which of it is dangerous
    Audit(audit::Args),
    /// Show the rights gained and lost between two versions of an install
    Diff(diff::Args),
    /// Keep RoleBindings in exactly the namespaces that a scope selects
    Grant(grant::Args),
    // Rewriting.
    /// Rewrite an install so that a namespace admin can apply it, and it stays in her namespaces
    Confine(confine::Args),
    /// Write the ClusterRole that adds rights to a role made by confine --aggregate
    Extend(extend::Args),
    /// Confine an install into a Helm chart, or into patches for a Flux HelmRelease
    Export(adapters::export::Args),
    /// Confine what Helm renders: the post-renderer of Helm 3, and of the Helm 4 plugin
    PostRender(adapters::post_render::Args),
    /// Confine what kustomize builds, as a KRM function
    Krm,
    /// Write the least RBAC that the requests in a recording or an audit log needed
    Learn(learn::Args),
    /// Write a tenant's kubeconfig for a gateway
    Kubeconfig(kubeconfig::Args),
    /// Convert capsule-proxy's ProxySetting and GlobalProxySettings to a gateway's rules
    FromCapsule(from_capsule::Args),
    /// Take a leftover label off chosen resources; a dry run unless given --apply
    Unlabel(unlabel::Args),
    /// Write a shell's completions for kube-corral
    Completions(manual::Completions),
    /// Write a man page for each command
    Man(manual::Man),
}

impl Command {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        match self {
            Self::Run(args) => run::run(args).await,
            Self::Proxy(args) => proxy::run(args).await,
            Self::Gateway(args) => gateway::run(args).await,
            Self::Learn(args) => learn::run(&args),
            Self::Doctor(args) => doctor::run(args).await,
            Self::Audit(args) => audit::run(args).await,
            Self::Completions(args) => manual::completions(&args),
            Self::Man(args) => manual::man(&args),
            Self::Diff(args) => diff::run(args),
            Self::Grant(args) => grant::run(args).await,
            // Rewriting.
            Self::Confine(args) => confine::run(args).await,
            Self::Extend(args) => extend::run(&args),
            Self::Export(args) => adapters::export::run(args).await,
            Self::PostRender(args) => adapters::post_render::run(args).await,
            Self::Krm => adapters::krm::run().await,
            Self::Kubeconfig(args) => kubeconfig::run(args).await,
            Self::FromCapsule(args) => from_capsule::run(&args),
            Self::Unlabel(args) => unlabel::run(args).await,
        }
    }

    pub(crate) fn default_log_level(&self) -> LevelFilter {
        match self {
            Self::Proxy(_) | Self::Gateway(_) => LevelFilter::INFO,
            Self::Grant(args) if args.watches() => LevelFilter::INFO,
            _ => LevelFilter::WARN,
        }
    }
}
