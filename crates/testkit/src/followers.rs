//! Small programs on other languages' client libraries, built into the cache.
//!
//! Each lists and then watches the ConfigMaps of all namespaces, and prints `seen NAMESPACE/NAME`.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::cache;
use crate::programs::{programs_dir, python_environment};
use crate::tools::{Tool, tool};

/// The library that a program is built on.
#[derive(Clone, Copy, Debug)]
pub enum Follower {
    /// The official Python client.
    Python,
    /// The Java client. Building it also lints it.
    Fabric8,
    /// The Rust client, which takes minutes to build.
    KubeRs,
}

impl Follower {
    /// The program's command line. It is built if need be.
    pub fn command_line(self) -> Vec<String> {
        let text = |path: PathBuf| path.display().to_string();
        match self {
            Self::Python => {
                let script = programs_dir().join("python/follow.py");
                vec![text(python_clients().join("python")), text(script)]
            }
            Self::Fabric8 => {
                let classes = format!("{0}/classes:{0}/dependency/*", text(maven_build()));
                vec![
                    text(tool(Tool::Java)),
                    "-cp".into(),
                    classes,
                    "Follow".into(),
                ]
            }
            Self::KubeRs => {
                cache::step(&mut kube_rs_cargo("build"));
                vec![text(kube_rs_target().join("debug/follow"))]
            }
        }
    }
}

/// The `bin` folder of a virtual environment that holds the Python client and kopf.
pub fn python_clients() -> PathBuf {
    python_environment(&["kubernetes==37.0.3", "kopf==1.45.2"])
}

/// `cargo` with `args`, for the kube-rs program, which is a workspace of its own.
pub fn kube_rs_cargo(args: &str) -> Command {
    let mut cargo = Command::new("cargo");
    cargo
        .args(args.split(' '))
        .current_dir(programs_dir().join("rust"));
    cargo.env("CARGO_TARGET_DIR", kube_rs_target());
    cargo
}

fn kube_rs_target() -> PathBuf {
    cache::entry("kube-rs-target", |_: &Path| {})
}

fn maven_build() -> PathBuf {
    let project = programs_dir().join("java");
    let sources = ["pom.xml", "src/main/java/Follow.java"]
        .map(|name| std::fs::read(project.join(name)).expect("read the Java program"));
    cache::entry(&format!("fabric8-{}", cache::digest(sources)), |dir| {
        let mut maven = Command::new(tool(Tool::Maven));
        let java = tool(Tool::Java).canonicalize().expect("find java");
        maven.env(
            "JAVA_HOME",
            java.ancestors().nth(2).expect("java is in a bin folder"),
        );
        maven.args(["--batch-mode", "--quiet", "compile"]);
        cache::step(
            maven
                .arg(format!("-Dout={}", dir.display()))
                .current_dir(&project),
        );
    })
}
