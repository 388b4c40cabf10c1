//! A binary, the system that it is for, and the names of the files that hold it.

use std::env::consts;
use std::path::PathBuf;
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Result, bail};

use super::output;
use crate::workspace::VERSION;

#[derive(Clone)]
pub(super) struct Build {
    /// As Rust spells it.
    pub(super) target: String,
    /// As Go, krew and OCI spell them.
    pub(super) os: &'static str,
    pub(super) arch: &'static str,
    pub(super) binary: PathBuf,
}

impl Build {
    pub(super) fn native(binary: PathBuf) -> Result<Self> {
        let target = output(Command::new("rustc").args(["--print", "host-tuple"]))?;
        Self::new(target.trim(), binary)
    }

    fn new(target: &str, binary: PathBuf) -> Result<Self> {
        let (arch, os) = match Vec::from_iter(target.split('-'))[..] {
            [arch, "unknown", "linux", "gnu" | "musl"] => (arch, "linux"),
            [arch, "apple", "darwin"] => (arch, "darwin"),
            _ => bail!("{target} is no Linux or macOS target, such as x86_64-unknown-linux-gnu"),
        };
        let arch = match arch {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            _ => bail!("{target} is for neither x86_64 nor aarch64"),
        };
        let target = target.into();
        Ok(Self {
            target,
            os,
            arch,
            binary,
        })
    }

    pub(super) fn is_native(&self) -> bool {
        self.target.starts_with(consts::ARCH) && self.os == consts::OS.replace("macos", "darwin")
    }

    /// The folder in the archive.
    pub(super) fn name(&self) -> String {
        format!("kube-corral-{VERSION}-{}-{}", self.os, self.arch)
    }

    pub(super) fn archive_name(&self) -> String {
        format!("{}.tar.gz", self.name())
    }

    pub(super) fn image_name(&self) -> String {
        format!("{}.oci.tar", self.name())
    }
}

impl FromStr for Build {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (target, file) = text.split_once('=').context("write TARGET=FILE")?;
        let binary =
            std::fs::canonicalize(file).map_err(|error| anyhow::anyhow!("{file}: {error}"))?;
        Self::new(target, binary)
    }
}
