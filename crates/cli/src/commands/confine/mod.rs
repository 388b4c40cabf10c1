//! `confine`: an install split into the tenant's part, the admin's part and a request.

mod bundle;
mod installer;
pub(crate) mod output;
mod rewrite;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Result, ensure};
use corral_manifest::{csv, yaml};

use crate::{input, stderr, stdout};

pub(super) use self::rewrite::RewriteArgs;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Manifests: a file, a folder, an OLM bundle or CSV, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Write tenant.yaml, admin.yaml and request.md here [default: the tenant's part to standard output]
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
    let mut confined = if is_bundle {
        args.rewrite.rewrite_bundle(objects).await?
    } else {
        args.rewrite.rewrite(objects).await?
    };
    output::summarize(&confined.report);
    if !args.rewrite.check_losses(&confined.report) {
        return Ok(ExitCode::from(1));
    }
    if args.rewrite.cluster_wide && !is_bundle && args.out.is_none() {
        // Only an admin can install this, so the one stream holds both parts.
        confined.tenant.splice(..0, confined.admin.drain(..));
    }
    let needs_admin = !confined.admin.is_empty();
    let Some(dir) = &args.out else {
        stdout::manifests(&yaml::write(&confined.tenant))?;
        if needs_admin {
            stderr::say(
                "This is the tenant's part only. Add --out DIR to get admin.yaml and request.md too.",
            );
        }
        return Ok(ExitCode::SUCCESS);
    };
    if is_bundle {
        bundle::write(dir, &args.files, &mut confined)?;
        let admin = format!(
            "have the admin apply {}, then ",
            dir.join(output::ADMIN).display()
        );
        stderr::say(&format!(
            "Next: {}install {} with OLM; the details are in {}",
            if needs_admin { &admin } else { "" },
            dir.join(bundle::FOLDER).display(),
            dir.join(output::REQUEST).display()
        ));
        return Ok(ExitCode::SUCCESS);
    }
    output::write_dir(dir, &mut confined, Vec::new())?;
    let [tenant, admin, request] = [output::TENANT, output::ADMIN, output::REQUEST]
        .map(|name| dir.join(name).display().to_string());
    if needs_admin {
        stderr::say(&format!(
            "Next: send {request} and {admin} to the admin, then run kubectl apply -f {tenant}"
        ));
    } else {
        stderr::say(&format!(
            "Next: run kubectl apply -f {tenant}; the details are in {request}"
        ));
    }
    Ok(ExitCode::SUCCESS)
}

/// Refuses to write over the input, or where the next run would read the output as input.
pub(crate) fn check_apart(files: &[PathBuf], dir: &Path) -> Result<()> {
    let existing = dir.ancestors().find_map(|above| {
        Some(
            above
                .canonicalize()
                .ok()?
                .join(dir.strip_prefix(above).ok()?),
        )
    });
    let dir = existing.map_or_else(|| std::path::absolute(dir), Ok)?;
    for file in files.iter().filter_map(|file| file.canonicalize().ok()) {
        let overlaps = [output::TENANT, output::ADMIN]
            .iter()
            .any(|name| dir.join(name).starts_with(&file));
        ensure!(
            !overlaps,
            "--out {} is part of the input {}; write somewhere else",
            dir.display(),
            file.display()
        );
    }
    Ok(())
}
