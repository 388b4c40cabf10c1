//! `cargo xtask fuzz`: each fuzz target in turn, from its seeds and what earlier runs found.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::workspace::{cargo, root, step};

/// The workspace's release profile is for shipping. A fuzzer wants symbols and a quick build.
const PROFILE: [(&str, &str); 3] = [
    ("CARGO_PROFILE_RELEASE_OPT_LEVEL", "2"),
    ("CARGO_PROFILE_RELEASE_LTO", "off"),
    ("CARGO_PROFILE_RELEASE_STRIP", "false"),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The targets to run [default: all]
    targets: Vec<String>,
    /// How long each one runs
    #[arg(long, default_value_t = 300)]
    seconds: u32,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let installed = cargo("fuzz --version").output();
    ensure!(
        installed.is_ok_and(|output| output.status.success()),
        "cargo-fuzz is missing; run `cargo install --locked cargo-fuzz`"
    );
    let listed = cargo("fuzz list").output().context("cannot start cargo")?;
    let listed = String::from_utf8(listed.stdout)?;
    let known: Vec<_> = listed.lines().map(str::to_owned).collect();
    if let Some(unknown) = args.targets.iter().find(|name| !known.contains(name)) {
        anyhow::bail!("{unknown} is no fuzz target; choose from {known:?}");
    }
    let wanted = |name: &&String| args.targets.is_empty() || args.targets.contains(name);
    for target in known.iter().filter(wanted) {
        let corpus = root().join("target/fuzz/corpus").join(target);
        fs::create_dir_all(&corpus).with_context(|| format!("cannot make {}", corpus.display()))?;
        // No code of ours is unsafe, so a sanitizer would only slow the search.
        let mut fuzzer = cargo("fuzz run --sanitizer none --features libfuzzer --codegen-units 16");
        fuzzer
            .envs(PROFILE)
            .args(["--target-dir", "target/fuzz", target])
            .arg(corpus)
            .arg(root().join("fuzz/seeds").join(target))
            .args(["--", "-timeout=20", "-max_len=4096", "-print_final_stats=1"])
            .arg(format!("-max_total_time={}", args.seconds));
        step(&format!("fuzz {target}"), &mut fuzzer)?;
    }
    Ok(())
}
