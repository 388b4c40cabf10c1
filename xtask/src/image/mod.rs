//! `cargo xtask image`: the sidecar's image as an OCI layout or in a registry, with no container engine.
//!
//! It holds the binary and the shared libraries that it loads, and runs without root. The same
//! files always give the same digest.

mod check;
mod credentials;
mod parts;
mod push;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use corral_testkit::Image;

pub(crate) use self::check::run_unpacked;
use self::parts::Parts;
use self::push::Destination;
use crate::workspace::{VERSION as TAG, release_build};

const ENTRYPOINT: &str = "/usr/bin/kube-corral";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Pack this Linux binary in place of a new release build; for another architecture, a static one. Repeat it for a multi-architecture image
    #[arg(long = "binary", value_name = "FILE")]
    binaries: Vec<PathBuf>,
    /// Push the image to this reference with your Docker credentials, and print it with its digest
    #[arg(long, value_name = "REF")]
    push: Option<String>,
    /// The folder to write
    #[arg(long, value_name = "DIR", default_value = "target/image")]
    out: PathBuf,
    /// Before any push, have skopeo copy the image, and run the binary from the unpacked layers
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let destination = args.push.as_deref().map(Destination::new).transpose()?;
    let mut binaries = args.binaries.clone();
    if binaries.is_empty() {
        binaries.push(release_build()?);
    }
    let (mut parts, mut reference) = (Parts::default(), String::new());
    for binary in &binaries {
        reference = pack(binary, &args.out)?;
        parts.add(&args.out)?;
    }
    let tagged = parts.join(&args.out);
    let tagged = tagged.with_context(|| format!("cannot write {}", args.out.display()))?;
    if args.check {
        run_unpacked(&reference)?;
    }
    if let Some(destination) = destination {
        reference = destination.push(&parts, &tagged)?;
    }
    println!("{reference}");
    Ok(())
}

/// Writes the image, and returns skopeo's name for it.
pub(crate) fn pack(binary: &Path, out: &Path) -> Result<String> {
    let image = Image::with_entrypoint(binary, Path::new(ENTRYPOINT))?
        .label("org.opencontainers.image.title", "kube-corral")
        .label("org.opencontainers.image.version", TAG);
    let (layout, size) = image.layout(TAG)?;
    // The blobs sort before the index, so it never names a missing one.
    layout
        .unpack(out)
        .with_context(|| format!("cannot write {}", out.display()))?;
    eprintln!(
        "The image is {:.1} MB, for linux/{}.",
        size as f64 / 1e6,
        image.architecture
    );
    Ok(format!("oci:{}:{TAG}", out.display()))
}
