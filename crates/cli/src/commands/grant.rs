//! `grant`: RoleBindings in exactly the namespaces that a scope selects.

use std::net::SocketAddr;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use corral_api::Subject;
use corral_api::names::role;
use corral_grant::{CancellationToken, Grant, Outcome, Reconciler};
use corral_manifest::text::{plural, printable};
use corral_namespaces::read_namespaces_file;
use corral_scope::Policy;
use corral_upstream::Client;

use crate::{
    cluster::ClusterArgs,
    scope::{Scope, ScopeArgs},
    serving, stderr, stdout,
};

const LONGEST_NAME: usize = 1000;

#[derive(Debug, clap::Args)]
#[command(
    mut_arg("namespaces", |arg| arg.help("Names or globs, such as a,b,'team-*'")),
    mut_arg("resources", |arg| arg.hide(true)),
    mut_arg("skip_resources", |arg| arg.hide(true)),
    mut_arg("on_forbidden", |arg| arg.hide(true)),
    mut_arg("cluster_resource", |arg| arg.hide(true))
)]
pub(crate) struct Args {
    /// The ClusterRole to bind in each namespace of the scope
    #[arg(long, value_name = "ROLE", value_parser = role)]
    cluster_role: String,
    /// Who gets it: user:NAME, group:NAME or serviceaccount:NS/NAME; repeatable with --name
    #[arg(long, value_name = "SUBJECT", required = true)]
    to: Vec<Subject>,
    /// Tells this grant from others; its bindings are named corral:grant:NAME [default: ROLE:SUBJECT]
    #[arg(long, value_name = "NAME", value_parser = name)]
    name: Option<String>,
    /// A ClusterRole to own the bindings, so that deleting it deletes them too
    #[arg(long, value_name = "ROLE", value_parser = role, conflicts_with = "revoke")]
    owner: Option<String>,
    /// Keep running: follow the namespaces, and repair bindings that are edited or deleted
    #[arg(long)]
    watch: bool,
    /// Print what would change, and write nothing
    #[arg(long, conflicts_with = "watch")]
    dry_run: bool,
    /// Delete this grant's bindings in every namespace; it takes no scope
    #[arg(long, conflicts_with_all = ["watch", "namespaces", "skip_namespaces", "namespace_selector", "namespaces_file", "config"])]
    revoke: bool,
    /// With --watch: serve /healthz, /readyz and /metrics here, in plain HTTP
    #[arg(long, value_name = "ADDR", value_parser = serving::address, requires = "watch")]
    health_listen: Option<SocketAddr>,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let stop = on_signal()?;
    let (grant, scope) = (args.grant()?, args.scope()?);
    let mut policy = scope.policy.clone();
    // A pipe can be read only once, and under --watch that is left to the tracker.
    let file = scope.namespaces_file.as_ref();
    if let Some(path) = file.filter(|path| !args.watch || path.is_file()) {
        // A blank file is refused even beside --namespaces: it may be one that is being written.
        policy.namespaces.extend(read_namespaces_file(path, false)?);
    }
    let client = Client::own(&args.cluster.load()?);
    let starting = Reconciler::new(client, grant.clone(), args.owner, &policy, stop.clone());
    let reconciler = match stop.run_until_cancelled(starting).await {
        Some(reconciler) => reconciler?,
        None if args.watch => return Ok(ExitCode::SUCCESS),
        None => bail!(corral_grant::Error::Stopped),
    };
    if args.watch {
        reconciler
            .follow(scope.policy, scope.namespaces_file, args.health_listen)
            .await?;
    } else if args.dry_run {
        report(&grant, &reconciler.preview(&policy).await?, true)?;
    } else {
        report(&grant, &reconciler.once(&policy).await?, false)?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    pub(crate) fn watches(&self) -> bool {
        self.watch
    }

    fn grant(&self) -> Result<Grant> {
        let mut subjects = self.to.clone();
        subjects.sort();
        subjects.dedup();
        let name = match (&self.name, &subjects[..]) {
            (Some(name), _) => name.clone(),
            (None, [subject]) => default_name(&self.cluster_role, subject),
            (None, _) => bail!(
                "a grant to several subjects needs a --name, by which it finds its bindings when the subjects change"
            ),
        };
        Ok(Grant::new(&name, &self.cluster_role, &subjects))
    }

    fn scope(&self) -> Result<Scope> {
        if self.revoke {
            return Ok(Scope::default());
        }
        let scope = self.scope.load()?;
        let Policy {
            namespaces,
            resources,
            skip_resources,
            cluster_resources,
            ..
        } = &scope.policy;
        // Elsewhere the default is the context's namespace. Here it would prune all the others.
        ensure!(
            !namespaces.is_empty() || scope.namespaces_file.is_some(),
            "grant needs a scope: --namespaces, --skip-namespaces, --namespace-selector or --namespaces-file"
        );
        ensure!(
            resources.is_empty() && skip_resources.is_empty() && cluster_resources.is_empty(),
            "a RoleBinding gives the whole role, so grant cannot choose resources; drop those settings, and bind a smaller role"
        );
        Ok(scope)
    }
}

/// A name that no other role and subject share. Bindings in clusters carry it, so it must never change.
fn default_name(role: &str, subject: &Subject) -> String {
    let escape = Subject::escape;
    match subject {
        Subject::User(name) => format!("{role}:user:{}", escape(name)),
        Subject::Group(name) => format!("{role}:group:{}", escape(name)),
        Subject::Account { namespace, name } => {
            format!(
                "{role}:serviceaccount:{}.{}",
                escape(namespace),
                escape(name)
            )
        }
    }
}

fn name(text: &str) -> Result<String> {
    ensure!(
        (1..=LONGEST_NAME).contains(&text.len())
            && !text.contains(|c: char| c.is_control() || "/%".contains(c)),
        "it must be 1 to {LONGEST_NAME} characters long, with no / or %"
    );
    Ok(text.into())
}

fn on_signal() -> Result<CancellationToken> {
    let (mut signals, stop) = (serving::Stop::catch()?, CancellationToken::new());
    let trigger = stop.clone();
    tokio::spawn(async move {
        signals.next().await;
        trigger.cancel();
    });
    Ok(stop)
}

/// Prints the changes, and fails if any namespace is not as it should be.
fn report(grant: &Grant, outcome: &Outcome, dry_run: bool) -> Result<()> {
    let name = printable(grant.binding_name());
    let lines = outcome.changes.iter().map(|change| {
        let what = if dry_run {
            format!("would {}", change.action.verb())
        } else {
            change.action.done()
        };
        format!("{what} {}/{name}\n", change.namespace)
    });
    // The changes are made, so what went wrong with them matters more than a failure to list them.
    let listed = stdout::report(&lines.collect::<String>());
    for warning in &outcome.warnings {
        tracing::warn!("{warning}");
    }
    stderr::say(&format!(
        "{} in the scope; {}{}",
        plural(outcome.selected, "namespace"),
        plural(outcome.changes.len(), "change"),
        if dry_run { " (dry run)" } else { "" }
    ));
    ensure!(
        outcome.failures.is_empty(),
        "{}",
        outcome.failures.join("\n")
    );
    listed
}
