//! `export`: what `confine --out` writes, and beside it a Helm chart or patches for Flux.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use corral_manifest::adapt::{chart, flux};
use corral_manifest::yaml;

use super::kept;
use crate::commands::confine::{RewriteArgs, check_apart, output};
use crate::{input, stderr};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What to write
    format: Format,
    /// The output of `helm template --include-crds`, or other manifests: a file, a folder, or -
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The folder to write into
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// The name of the HelmRelease, or of the chart
    #[arg(long, default_value = "confined", required_if_eq("format", "flux"), value_parser = name)]
    name: String,
    /// The chart's version
    #[arg(long, value_name = "VERSION", default_value = "0.1.0")]
    chart_version: String,
    /// For flux: don't check that the CRDs and Namespaces that leave the release would survive
    #[arg(long)]
    assume_kept: bool,
    #[command(flatten)]
    rewrite: RewriteArgs,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    /// The tenant's part as a Helm chart, in DIR/chart
    Chart,
    /// Patches for a Flux HelmRelease of the original chart, in DIR/flux
    Flux,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    check_apart(&args.files, &args.out)?;
    let objects = input::read(&args.files)?;
    let Some(mut confined) = super::rewrite(&args.rewrite, &objects).await? else {
        return Ok(ExitCode::from(1));
    };
    let (namespace, out) = (&args.rewrite.namespace, args.out.display());
    let (files, next) = match args.format {
        Format::Chart => (
            chart::files(&args.name, &args.chart_version, namespace, &confined),
            format!("run helm upgrade --install RELEASE {out}/chart -n {namespace}"),
        ),
        Format::Flux => {
            let patches = flux::patches(&args.name, namespace, &objects, &confined.tenant)
                .map_err(|hooks| {
                    anyhow!(
                        "{hooks}. Point the HelmRelease at the result of `kube-corral export chart`"
                    )
                })?;
            let files = vec![
                (
                    "flux/helmrelease-patch.yaml",
                    yaml::to_string(&patches.helm_release),
                ),
                ("flux/objects.yaml", yaml::write(patches.beside)),
            ];
            (
                files,
                format!(
                    "patch the HelmRelease with {out}/flux/helmrelease-patch.yaml, and apply {out}/flux/objects.yaml beside it"
                ),
            )
        }
    };
    if matches!(args.format, Format::Flux)
        && !args.assume_kept
        && let Err(danger) = kept::check(&args.rewrite, &objects, kept::Upgrader::Controller).await
    {
        // The admin needs these to lift the refusal.
        output::write_dir(&args.out, &mut confined, Vec::new())?;
        return Err(danger.context(format!("wrote the request into {out}, but no patch")));
    }
    output::write_dir(&args.out, &mut confined, files)?;
    if !confined.admin.is_empty() {
        stderr::say(&format!(
            "First: have the admin read {out}/request.md and apply {out}/admin.yaml. Until then, upgrading an existing release could delete its CRDs."
        ));
    }
    stderr::say(&format!("Next: {next}"));
    Ok(ExitCode::SUCCESS)
}

fn name(text: &str) -> Result<String> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '.';
    ensure!(
        text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(allowed),
        "use lower-case letters, digits, - and ."
    );
    Ok(text.into())
}
