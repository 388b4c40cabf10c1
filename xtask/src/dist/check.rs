//! Uses each file of a release as its user would, with tools that are not ours.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use corral_manifest::yaml;
use corral_testkit::{Lab, Tool, run, scratch_dir, tool};
use serde_json::json;

use super::{Build, CHECKSUMS, chart_name, krew, licences, plugin_name};
use crate::workspace::VERSION;

pub(super) fn everything(out: &Path, build: &Build) -> Result<()> {
    all_but_the_image(out, build)?;
    let image = out.join(build.image_name());
    crate::image::run_unpacked(&format!("oci-archive:{}", image.display()))
}

/// The checks that need no user namespace.
pub(super) fn all_but_the_image(out: &Path, build: &Build) -> Result<()> {
    let (out, home) = (fs::canonicalize(out)?, scratch_dir());
    run(Command::new("sha256sum")
        .args(["--check", CHECKSUMS])
        .current_dir(&out))
    .success();
    run(Command::new("tar")
        .arg("-xf")
        .arg(out.join(build.archive_name()))
        .current_dir(&home))
    .success();
    let unpacked = home.join(build.name());
    let user = User {
        home: &home,
        unpacked: &unpacked,
    };
    user.completes()?;
    user.reads()?;
    user.follows_krew(&out)?;
    user.lists_across_namespaces()?;
    user.installs_with_helm(&out)
}

/// Somebody with an empty home folder, and the unpacked archive on their `PATH`.
struct User<'a> {
    home: &'a Path,
    unpacked: &'a Path,
}

impl User<'_> {
    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new("env");
        command
            .args(["-i", &format!("HOME={}", self.home.display())])
            .arg(format!("PATH={}:/usr/bin:/bin", self.unpacked.display()))
            .arg(program.as_ref())
            .current_dir(self.home);
        command
    }

    fn completes(&self) -> Result<()> {
        let script = r#"source "$0"; f=$(complete -p kube-corral | grep -o '_kube[^ ]*')
            COMP_WORDS=(kube-corral run --skip-n) COMP_CWORD=2; $f kube-corral --skip-n run
            echo "${COMPREPLY[@]}""#;
        let file = self.unpacked.join("completions/kube-corral.bash");
        let offered = run(self.command("bash").args(["-c", script]).arg(file)).success();
        ensure!(
            offered.trim() == "--skip-namespaces",
            "bash offers {offered:?}"
        );
        Ok(())
    }

    fn reads(&self) -> Result<()> {
        for (file, expected) in [
            ("man/man1/kube-corral-export.1", r"\-\-chart\-version"),
            (licences::FILE, "\nrustls v"),
        ] {
            let text = fs::read_to_string(self.unpacked.join(file)).context(file)?;
            ensure!(text.contains(expected), "{file} lacks {expected:?}");
        }
        Ok(())
    }

    /// Checks what krew would, and makes the link that it would.
    fn follows_krew(&self, out: &Path) -> Result<()> {
        let manifest = yaml::read(krew::FILE, &fs::read(out.join(krew::FILE))?)?;
        let sums = fs::read_to_string(out.join(CHECKSUMS))?;
        let platforms = manifest[0].value()["spec"]["platforms"].as_array();
        for platform in platforms.context("the krew manifest has no platforms")? {
            let field = |key: &str| platform[key].as_str().unwrap_or_default();
            let file = field("uri").rsplit('/').next().unwrap_or_default();
            let line = format!("{}  {file}", field("sha256"));
            ensure!(
                sums.lines().any(|sum| sum == line),
                "krew would refuse {file}"
            );
        }
        Ok(symlink(
            "kube-corral",
            self.unpacked.join("kubectl-corral"),
        )?)
    }

    fn lists_across_namespaces(&self) -> Result<()> {
        let lab = Lab::start();
        let (tenant, namespaces) = (
            lab.user(),
            ["a", "b", "other"].map(|name| lab.namespace(name)),
        );
        for namespace in &namespaces {
            let path = format!("/api/v1/namespaces/{namespace}/secrets");
            lab.admin()
                .post(&path, &json!({"metadata": {"name": "key"}}))
                .ok();
        }
        let scope = &namespaces[..2];
        scope
            .iter()
            .for_each(|namespace| _ = lab.grant(&tenant, namespace, "edit"));
        let kubectl = tool(Tool::Kubectl);
        let mut command = self.command(&kubectl);
        command
            .args([
                "corral",
                "run",
                "--namespaces",
                &scope.join(","),
                "--kubeconfig",
            ])
            .arg(tenant.client.kubeconfig())
            .arg("--")
            .arg(&kubectl)
            .args(["get", "secrets", "-A", "-o", "jsonpath={..namespace}"]);
        let seen = run(&command).success();
        ensure!(seen == scope.join(" "), "kubectl saw {seen:?}");
        eprintln!("kubectl corral listed across {seen}");
        Ok(())
    }

    fn installs_with_helm(&self, out: &Path) -> Result<()> {
        let helm = |args: &[&str], file: String| {
            run(self
                .command(tool(Tool::Helm4))
                .args(args)
                .arg(out.join(file)))
            .success()
        };
        let chart = helm(&["show", "chart"], chart_name());
        ensure!(
            chart.contains(&format!("version: {VERSION}")),
            "the chart is {chart}"
        );
        helm(&["plugin", "install", "--verify=false"], plugin_name());
        Ok(())
    }
}
