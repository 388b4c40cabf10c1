//! `doctor`: the flags and the output of [`corral_doctor`].

mod layout;
mod table;

use std::process::ExitCode;

use anyhow::{Context, Result};
use corral_doctor::examine;
use corral_upstream::Client;

use crate::{cluster::ClusterArgs, discovery::Served, scope::ScopeArgs, stdout};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What to print
    #[arg(long, short = 'o', value_enum, default_value_t = Format::Table)]
    format: Format,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    /// The report, for people
    Table,
    /// The report in full, for scripts
    Json,
    /// Only the RBAC that closes the gaps, for kubectl apply
    Yaml,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let scope = args.scope.load()?;
    let config = args.cluster.load()?;
    let scope = scope.or_namespace(config.namespace())?;
    let client = Client::own(&config);
    let served = Served::discover(&client)
        .await
        .context("cannot tell what the cluster serves")?;
    scope.check_against(&served)?;
    let snapshot = scope.snapshot(&client).await?;
    let report = examine(&client, &snapshot, &served.resources, &served.unanswered).await?;
    let text = match args.format {
        Format::Table => table::Table(&report).to_string(),
        Format::Json => serde_json::to_string_pretty(&report)? + "\n",
        Format::Yaml => report.yaml.concat(),
    };
    stdout::report(&text)?;
    Ok(ExitCode::SUCCESS)
}
