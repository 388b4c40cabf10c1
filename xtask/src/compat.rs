//! What is too slow for every change: more clients, and more Kubernetes releases.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use corral_testkit::{go_command, programs_dir};

use crate::workspace::{cargo, step};

const CLUSTER_TESTS: &str = "test --workspace --test cluster --";
/// The test modules that exercise the proxy's protocol.
const CORE: &str = "controllers:: differential:: informers:: lists:: watches:: passthrough:: \
                    access:: live_scope:: cluster_resources:: synthetic:: reviews:: doctor::";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Kubernetes releases to run the core tests on
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "1.29.4,1.31.4,1.33.4,1.34.3"
    )]
    kubernetes: Vec<String>,
    /// Leave out the client programs
    #[arg(long)]
    no_clients: bool,
}

/// Linting the validator compiles as much as building it does, so both happen here.
fn validate_bundles() -> Result<()> {
    let mut vet = go_command();
    vet.args(["vet", "./..."])
        .current_dir(programs_dir().join("bundle"));
    step("go vet (bundle)", &mut vet)?;
    step("OLM bundles", &mut cluster_tests("--ignored", "shrink::")?)
}

/// The cluster tests in these space-separated modules. Cargo reports success for a filter that
/// matches nothing, as after a module is renamed, so each module must be seen to hold a test.
fn cluster_tests(flag: &str, modules: &str) -> Result<Command> {
    let mut list = cargo(&format!("{CLUSTER_TESTS} {flag} --list"));
    let listed = String::from_utf8(list.stderr(Stdio::inherit()).output()?.stdout)?;
    for module in modules.split(' ') {
        let found = listed.lines().any(|test| test.starts_with(module));
        ensure!(found, "no cluster test is in the module {module}");
    }
    Ok(cargo(&format!("{CLUSTER_TESTS} {flag} {modules}")))
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let mut results = Vec::new();
    if !args.no_clients {
        let mut tests = cargo("test --package kube-corral --test clients -- --include-ignored");
        results.push(("clients".to_owned(), step("clients", &mut tests).is_ok()));
    }
    let bundles = validate_bundles().inspect_err(|error| eprintln!("{error:#}"));
    results.push(("OLM bundles".to_owned(), bundles.is_ok()));
    for version in &args.kubernetes {
        let name = format!("Kubernetes {version}");
        let mut tests = cluster_tests("--include-ignored", CORE)?;
        tests
            .env("CORRAL_KUBERNETES", version)
            .env_remove("KUBEBUILDER_ASSETS");
        let passed = step(&name, &mut tests).is_ok();
        results.push((name, passed));
    }
    for (name, passed) in &results {
        println!("{name:20} {}", if *passed { "passed" } else { "FAILED" });
    }
    ensure!(
        results.iter().all(|(_, passed)| *passed),
        "some runs failed"
    );
    Ok(())
}
