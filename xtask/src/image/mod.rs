//! `cargo xtask image`: the sidecar's image as an OCI layout, made with no container engine.
//!
//! It holds the binary and the shared libraries that it loads, and runs without root. The same
//! files always give the same digest.

mod check;
mod executable;
mod layout;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub(crate) use self::check::run_unpacked;
use self::executable::Executable;
use crate::workspace::{VERSION as TAG, build};

const ENTRYPOINT: &str = "/usr/bin/kube-corral";
const USER: u32 = 65_532;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Pack this Linux binary in place of a new release build; for another architecture, a static one
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// The folder to write
    #[arg(long, value_name = "DIR", default_value = "target/image")]
    out: PathBuf,
    /// Then have skopeo copy the image, and run the binary from the unpacked layers
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let release = || build("--release --locked --package kube-corral", "kube-corral");
    let reference = pack(&args.binary.clone().map_or_else(release, Ok)?, &args.out)?;
    if args.check {
        run_unpacked(&reference)?;
    }
    println!("{reference}");
    Ok(())
}

/// Writes the image, and returns skopeo's name for it.
pub(crate) fn pack(binary: &Path, out: &Path) -> Result<String> {
    let executable =
        Executable::inspect(binary).with_context(|| format!("cannot pack {}", binary.display()))?;
    let size = layout::write(out, &executable)
        .with_context(|| format!("cannot write {}", out.display()))?;
    eprintln!(
        "The image is {:.1} MB, for linux/{}.",
        size as f64 / 1e6,
        executable.architecture
    );
    Ok(format!("oci:{}:{TAG}", out.display()))
}
