//! A tenant with two namespaces, and a copy of a small operator's chart.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use corral_testkit::{
    Client, Lab, Tool, User, eventually_eq, run, scratch_dir, scratch_file, tool,
};
use serde_json::Value;

use crate::tenant::BINARY;

pub(super) const IMAGE: &str = "registry.example/kube-corral:1";

pub(super) struct Site {
    pub(super) tenant: User,
    pub(super) home: String,
    pub(super) other: String,
    pub(super) chart: PathBuf,
    pub(super) out: PathBuf,
}

pub(super) fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

impl Site {
    pub(super) fn new() -> Self {
        let lab = Lab::shared();
        let (tenant, home, other) = (lab.user(), lab.namespace("chart"), lab.namespace("chart"));
        lab.grant(&tenant, &home, "admin");
        lab.grant(&tenant, &other, "admin");
        let chart = scratch_dir();
        for folder in ["", "crds", "templates"] {
            fs::create_dir_all(chart.join(folder)).expect("a folder");
            let source = in_repository("crates/cli/tests/cluster/adapters/chart").join(folder);
            for entry in fs::read_dir(source).expect("the chart").flatten() {
                if let Ok(text) = fs::read_to_string(entry.path()) {
                    fs::write(
                        chart.join(folder).join(entry.file_name()),
                        text.replace("UNIQUE", &home),
                    )
                    .expect("a copy");
                }
            }
        }
        Self {
            tenant,
            home,
            other,
            chart,
            out: scratch_dir(),
        }
    }

    /// A command run by `who`, with `kube-corral` and Helm 3 on its path.
    pub(super) fn command(who: &Client, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let ours = [PathBuf::from(BINARY), tool(Tool::Helm3)].map(|path| path.with_file_name(""));
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths(ours.into_iter().chain(std::env::split_paths(&inherited)));
        let mut command = who.command(program);
        command
            .env("PATH", path.expect("a path"))
            .env_remove("HELM_PLUGINS")
            .env("HELM_DATA_HOME", scratch_dir());
        command
    }

    /// The flags that say how to confine.
    pub(super) fn flags(&self) -> Vec<String> {
        let Self {
            home, other, out, ..
        } = self;
        vec![
            format!("--namespace={home}"),
            format!("--namespaces={other}"),
            format!("--image={IMAGE}"),
            format!("--out={}", out.display()),
        ]
    }

    /// `helm template --include-crds`, in a file.
    pub(super) fn render(&self, values: &str) -> PathBuf {
        let mut helm = Self::command(&self.tenant.client, tool(Tool::Helm3));
        helm.args([
            "template",
            "release",
            "--include-crds",
            "-n",
            &self.home,
            "--set",
            values,
        ]);
        scratch_file("rendered.yaml", run(helm.arg(&self.chart)).success())
    }

    /// Runs a `kube-corral` command as the tenant, on a render and with [`Self::flags`].
    pub(super) fn corral(&self, command: &[&str], rendered: &Path) -> corral_testkit::Output {
        run(self
            .tenant
            .client
            .command(BINARY)
            .args(command)
            .arg(rendered)
            .args(self.flags()))
    }

    pub(super) fn admin_applies_the_request(&self) {
        let request = fs::read_to_string(self.out.join("request.md")).expect("the request");
        let script = corral_testkit::shell_blocks(&request, "What to apply");
        Lab::shared().admin().paste(&script, &self.out).success();
    }

    pub(super) fn get(&self, api: &str, object: &str) -> corral_testkit::Reply {
        Lab::shared()
            .admin()
            .get(&format!("{api}/namespaces/{}/{object}", self.home))
    }

    pub(super) fn operator_pod(&self) -> Value {
        self.get("/apis/apps/v1", "deployments/operator").ok()["spec"]["template"]["spec"].take()
    }

    /// Waits until an account's list of a core resource gets these codes in `other` and cluster-wide.
    pub(super) fn assert_reach(&self, account: &str, resource: &str, expected: [u16; 2]) {
        let account = format!("system:serviceaccount:{}:{account}", self.home);
        let paths = [
            format!("/api/v1/namespaces/{}/{resource}", self.other),
            format!("/api/v1/{resource}?limit=1"),
        ];
        let code = |path: &String| {
            Lab::shared()
                .admin()
                .request("GET", path)
                .header("Impersonate-User", &account)
                .send()
                .status
        };
        eventually_eq(
            "the account's reach",
            || paths.each_ref().map(code),
            expected,
        );
    }

    pub(super) fn assert_confined(&self) {
        assert_eq!(self.operator_pod()["initContainers"][0]["image"], IMAGE);
        assert_eq!(
            self.get("/api/v1", "configmaps/alerts").ok()["data"]["summary"],
            "{{ .Labels.widget }} is down"
        );
        self.assert_reach("operator", "secrets", [200, 403]);
    }
}
