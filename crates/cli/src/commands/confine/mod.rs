//! `confine`: an install split into phases for the admin and the tenant, and a request.

mod bundle;
mod installer;
pub(crate) mod output;
mod rewrite;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Result, ensure};
use corral_confine::{Phase, render};
use corral_manifest::{csv, yaml};

use crate::{input, stderr, stdout};

pub(super) use self::rewrite::RewriteArgs;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Manifests: a file, a folder, an OLM bundle or CSV, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Write tenant.yaml, the admin's files and request.md here [default: the tenant's part to standard output]
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    rewrite: RewriteArgs,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    if let Some(dir) = &args.out {
        check_apart(&args.files, dir)?;
    }
    let objects = input::read(&args.files)?;
    let is_bundle = objects.iter().any(csv::is_csv);
    let mut confined = args.rewrite.rewrite(objects, is_bundle).await?;
    if args.out.is_some() && !is_bundle {
        confined.set_hooks_aside();
    }
    if !args.rewrite.review(&confined) {
        return Ok(ExitCode::from(1));
    }
    let Some(dir) = &args.out else {
        if confined.report.options.cluster_wide && !is_bundle {
            // Only an admin can install this, so the one stream holds every phase.
            stdout::manifests(&yaml::write(confined.phases.installed()))?;
            return Ok(ExitCode::SUCCESS);
        }
        stdout::manifests(&yaml::write(confined.phases.tenant()))?;
        if confined.report.asked() > 0 {
            stderr::say(
                "This is the tenant's part only. Add --out DIR to get the admin's files and request.md too.",
            );
        }
        return Ok(ExitCode::SUCCESS);
    };
    let next = if is_bundle {
        bundle::write(dir, &args.files, &mut confined)?;
        format!("install {} with OLM.", dir.join(bundle::FOLDER).display())
    } else {
        output::write_dir(dir, &mut confined, Vec::new())?;
        let command = render::tenant_command(confined.phases.tenant(), dir);
        format!("run this command.\n  {command}")
    };
    output::show_next_steps(dir, &confined.report, &next);
    Ok(ExitCode::SUCCESS)
}

/// Refuses to write over the input, or where the next run would read the output as input.
pub(crate) fn check_apart(files: &[PathBuf], dir: &Path) -> Result<()> {
    let resolve = |above: &Path| {
        let rest = dir.strip_prefix(above).ok()?;
        Some(above.canonicalize().ok()?.join(rest))
    };
    let existing = dir.ancestors().find_map(resolve);
    let dir = existing.map_or_else(|| std::path::absolute(dir), Ok)?;
    for file in files.iter().filter_map(|file| file.canonicalize().ok()) {
        let overlaps = Phase::ALL.map(|phase| dir.join(phase.file()).starts_with(&file));
        ensure!(
            !overlaps.contains(&true),
            "--out {} is part of the input {}; write somewhere else",
            dir.display(),
            file.display()
        );
    }
    Ok(())
}
