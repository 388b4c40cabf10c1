//! Running cargo and other commands in this workspace, wherever its target folder is.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The version of every crate in the workspace.
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The repository's top folder.
pub(crate) fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// Cargo with these space-separated arguments.
pub(crate) fn cargo(args: &str) -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root()).args(args.split(' '));
    // These describe xtask itself. Build scripts that watch them would run again, and with them
    // half of the build.
    for (name, _) in std::env::vars_os() {
        let own = ["CARGO_PKG_", "CARGO_MANIFEST_"];
        if own
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Runs `command` in the foreground, which must succeed.
pub(crate) fn step(name: &str, command: &mut Command) -> Result<()> {
    eprintln!("==> {name}");
    let start = Instant::now();
    let status = command
        .status()
        .with_context(|| format!("cannot start {command:?}"))?;
    ensure!(status.success(), "{name} failed ({status})");
    eprintln!("==> {name}: passed in {} s", start.elapsed().as_secs());
    Ok(())
}

/// Builds kube-corral as it is released and measured, and returns its path.
pub(crate) fn release_build() -> Result<PathBuf> {
    build(
        "--profile release-lto --locked --package kube-corral",
        "kube-corral",
    )
}

/// Builds kube-corral with the flags of the tests, so that their build is used again.
pub(crate) fn test_build() -> Result<PathBuf> {
    test_build_with(&[])
}

/// As [`test_build`], with these variables in the compiler's environment.
pub(crate) fn test_build_with(variables: &[(&str, &str)]) -> Result<PathBuf> {
    build_with(
        "--locked --workspace --test cluster",
        "kube-corral",
        variables,
    )
}

/// The full path of the kube-corral that a flag names, or else of a quick build.
pub(crate) fn given_or_debug_build(given: Option<&Path>) -> Result<PathBuf> {
    match given {
        Some(path) => {
            (path.canonicalize()).with_context(|| format!("cannot find {}", path.display()))
        }
        None => build("--package kube-corral", "kube-corral"),
    }
}

/// Builds with these cargo arguments, and returns the path of the binary called `name`.
pub(crate) fn build(args: &str, name: &str) -> Result<PathBuf> {
    build_with(args, name, &[])
}

fn build_with(args: &str, name: &str, variables: &[(&str, &str)]) -> Result<PathBuf> {
    let mut cargo = cargo(&format!(
        "build --message-format=json-render-diagnostics {args}"
    ));
    let output = cargo
        .envs(variables.iter().copied())
        .stderr(Stdio::inherit())
        .output()
        .context("cannot start cargo")?;
    ensure!(output.status.success(), "the build failed");
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .map_while(Result::ok)
        .filter(|message| message["target"]["name"] == name)
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .with_context(|| format!("cargo built no binary called {name}"))
}
