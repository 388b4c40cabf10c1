//! A release build measured beside direct requests, in one run, as Markdown tables.

mod confine;
mod learn;
mod memory;
mod reaction;
mod samples;
mod speed;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use corral_testkit::{Lab, Proxy, User, in_parallel, kubernetes_version};
use serde_json::json;

use crate::workspace::{build, step};

const OBJECTS_PER_NAMESPACE: usize = 10;
const RELEASE: &str = "--release --package kube-corral --package xtask";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many times each list is timed
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Measure this binary, without building one
    #[arg(long)]
    binary: Option<PathBuf>,
    /// Measure only `confine`, which needs no cluster
    #[arg(long)]
    confine: bool,
    /// Measure only `learn`, which needs no cluster, and 1.1 GB of scratch space
    #[arg(long, conflicts_with = "confine")]
    learn: bool,
    /// Measure only the proxy
    #[arg(long, conflicts_with_all = ["confine", "learn"])]
    proxy: bool,
}

/// A cluster of 1,000 namespaces, and a tenant who may read each.
struct Bench<'a> {
    binary: &'a Path,
    lab: Lab,
    tenant: User,
    namespaces: Vec<String>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let binary = match &args.binary {
        Some(binary) => binary.canonicalize()?,
        None => build(RELEASE, "kube-corral")?,
    };
    if args.confine {
        return confine::report(&binary);
    }
    if args.learn {
        return learn::report(&binary);
    }
    if cfg!(debug_assertions) {
        // An unoptimised client would slow the direct requests, and flatter the proxy.
        let mut optimised = Command::new(build(RELEASE, "xtask")?);
        optimised.args(["bench", "--rounds", &args.rounds.to_string(), "--binary"]);
        optimised.arg(binary).args(args.proxy.then_some("--proxy"));
        return step("bench", &mut optimised);
    }
    if !args.proxy {
        // First, while this process is small: a child's peak memory starts from its parent's.
        learn::report(&binary)?;
        println!();
        confine::report(&binary)?;
        println!();
    }
    let bench = Bench::set_up(&binary);
    let cores = std::thread::available_parallelism()?;
    println!(
        "Kubernetes {}, {cores} cores, everything on loopback.\n",
        kubernetes_version()
    );
    speed::report(&bench, args.rounds.into());
    println!();
    memory::report(&bench)?;
    println!();
    reaction::report(&bench);
    Ok(())
}

impl<'a> Bench<'a> {
    fn set_up(binary: &'a Path) -> Self {
        eprintln!("Creating 1,000 namespaces of {OBJECTS_PER_NAMESPACE} ConfigMaps each.");
        let lab = Lab::start();
        let tenant = lab.user();
        let namespaces = lab.many_namespaces("bench", 1000, &tenant, "edit");
        in_parallel(&namespaces, |namespace| {
            for n in 0..OBJECTS_PER_NAMESPACE {
                let object = json!({"metadata": {"name": format!("map-{n}")}, "data": {"text": "x".repeat(1000)}});
                lab.admin().post(&config_maps(namespace), &object).ok();
            }
        });
        Self {
            binary,
            lab,
            tenant,
            namespaces,
        }
    }

    /// A new proxy for the first `count` namespaces.
    fn proxy(&self, count: usize) -> Proxy {
        let scope = self.namespaces[..count].join(",");
        Proxy::start(self.binary, &self.tenant.client, &["--namespaces", &scope])
    }
}

fn config_maps(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/configmaps")
}
