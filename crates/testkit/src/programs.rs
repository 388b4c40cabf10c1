//! Our own test programs, built into the cache and rebuilt when their source changes.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::cache;
use crate::tools::{Tool, kubebuilder_asset, tool};

/// A Go program under `programs/`; each one's source says how to call it.
#[derive(Clone, Copy, Debug)]
pub enum Program {
    /// Carries connections into and out of a node's network.
    Bridge,
    /// The operator-framework's validator of OLM bundles.
    Bundle,
    /// The caches of a controller-runtime operator, which says when they have synced.
    Caches,
    /// An operator that makes its CA as it runs, and serves two webhooks.
    Certifier,
    /// The etcd server.
    Etcd,
    /// A client-go leader that uses kube-system, and registers webhooks.
    Guarded,
    /// A client-go informer that prints its cache.
    Informer,
    /// A metrics API to aggregate.
    Metrics,
    /// A controller-runtime operator.
    Operator,
    /// Prints CustomResourceDefinitions as client-go decodes them.
    Crds,
}

/// The folder that holds the test programs' source.
pub fn programs_dir() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("programs")
}

/// The path of `program`, which is built if need be.
pub fn program(program: Program) -> PathBuf {
    match program {
        Program::Bridge => go_build("bridge", "go", "./bridge"),
        Program::Bundle => go_build("bundle", "bundle", "."),
        Program::Caches => go_build("caches", "go", "./caches"),
        Program::Certifier => go_build("certifier", "go", "./certifier"),
        Program::Etcd => kubebuilder_asset("etcd").unwrap_or_else(|| go_build("etcd", "etcd", ".")),
        Program::Guarded => go_build("guarded", "go", "./guarded"),
        Program::Informer => go_build("informer", "go", "./informer"),
        Program::Metrics => go_build("metrics", "go", "./metrics"),
        Program::Operator => go_build("operator", "go", "./operator"),
        Program::Crds => go_build("crds", "go", "./crds"),
    }
}

/// The `bin` folder of a virtual environment that holds `requirements`.
pub fn python_environment(requirements: &[&str]) -> PathBuf {
    let name = format!("python-{}", cache::digest(requirements));
    let environment = cache::entry(&name, |dir| {
        cache::step(Command::new("python3").args(["-m", "venv"]).arg(dir));
        let mut pip = Command::new(dir.join("bin/pip"));
        cache::step(pip.args(["install", "--quiet"]).args(requirements));
    });
    environment.join("bin")
}

fn go_build(name: &str, module: &str, package: &str) -> PathBuf {
    let module = programs_dir().join(module);
    let listing = std::fs::read_dir(module.join(package)).expect("list a Go package");
    let mut sources: Vec<PathBuf> = listing.flatten().map(|entry| entry.path()).collect();
    sources.sort();
    sources.push(module.join("go.mod"));
    let contents = sources.iter().filter_map(|path| std::fs::read(path).ok());
    let dir = cache::entry(&format!("{name}-{}", cache::digest(contents)), |dir| {
        let mut build = go_command();
        build.args(["build", "-ldflags=-s -w", "-o"]);
        cache::step(build.arg(dir.join(name)).arg(package).current_dir(&module));
    });
    dir.join(name)
}

/// `go`, set up so that every build and `go vet` share their compiled packages.
pub fn go_command() -> Command {
    let mut go = Command::new(tool(Tool::Go));
    go.env("CGO_ENABLED", "0");
    go.env(
        "GOFLAGS",
        "-trimpath -buildvcs=false -gcflags=all=-dwarf=false",
    );
    go
}
