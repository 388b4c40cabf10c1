//! A tenant with no cluster-wide right, and the namespaces in and out of its scope.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::process::Command;

use corral_testkit::{Gateway, Lab, Process, User};
use serde_json::{Value, json};

const BINARY: &str = env!("CARGO_BIN_EXE_kube-corral");

pub(crate) struct Stage {
    pub(crate) lab: &'static Lab,
    pub(crate) user: User,
    /// The first two are the scope. The tenant has the same rights in the third, so that only the
    /// proxy keeps it out, and none in the fourth.
    namespaces: [String; 4],
    /// What programs call in place of a private proxy.
    gateway: Option<Gateway>,
}

impl Stage {
    /// A tenant who is `admin` in its namespaces.
    pub(crate) fn new() -> Self {
        Self::with_role("admin")
    }

    pub(crate) fn with_role(role: &str) -> Self {
        Self::in_lab(Lab::shared(), role)
    }

    pub(crate) fn in_lab(lab: &'static Lab, role: &str) -> Self {
        let user = lab.user();
        let namespaces = ["in", "in", "out", "other"].map(|prefix| lab.namespace(prefix));
        for namespace in &namespaces[..3] {
            lab.grant(&user, namespace, role);
        }
        assert_eq!(user.client.get("/api/v1/pods").status, 403);
        Self {
            lab,
            user,
            namespaces,
            gateway: None,
        }
    }

    /// The same tenant, at a gateway whose one rule is the scope.
    pub(crate) fn at_gateway() -> Self {
        let mut stage = Self::new();
        let subject = json!({"kind": "User", "name": stage.user.name});
        let config = json!({"rules": [{"subjects": [subject], "namespaces": stage.scope()}]});
        stage.gateway = Some(Gateway::start(BINARY, stage.lab, config));
        stage
    }

    pub(crate) fn scope(&self) -> &[String] {
        &self.namespaces[..2]
    }

    /// Every namespace, the scope's last: whatever leaked would arrive before what is awaited.
    pub(crate) fn everywhere(&self) -> impl Iterator<Item = &str> {
        self.namespaces.iter().rev().map(String::as_str)
    }

    /// Creates `object` in every namespace. `root` is like `/api/v1`.
    pub(crate) fn create(&self, root: &str, resource: &str, object: &Value) {
        for namespace in self.everywhere() {
            let path = format!("{root}/namespaces/{namespace}/{resource}");
            self.lab.admin().post(&path, object).ok();
        }
    }

    /// `kube-corral run FLAGS -- PROGRAM` as the tenant, or just PROGRAM at a gateway.
    pub(crate) fn run(&self, flags: &[&str], program: impl AsRef<OsStr>) -> Command {
        if let Some(gateway) = &self.gateway {
            return gateway.client(&self.user).command(program);
        }
        let mut command = self.user.client.command(BINARY);
        command.args(["run", "--namespaces", &self.scope().join(",")]);
        command.args(flags).arg("--").arg(program);
        command
    }

    /// `NAMESPACE/NAME` for each of `names` in each namespace of the scope.
    pub(crate) fn expected(&self, names: &[&str]) -> BTreeSet<String> {
        let keys = |namespace| names.iter().map(move |name| format!("{namespace}/{name}"));
        self.scope().iter().flat_map(keys).collect()
    }

    /// Waits until `seen` holds the scope's objects called `names`; it must then hold nothing else,
    /// and nothing twice.
    #[track_caller]
    pub(crate) fn sees(
        &self,
        process: &mut Process,
        names: &[&str],
        seen: impl Fn(&Process) -> Vec<String>,
    ) {
        let expected = self.expected(names);
        let mut seen = process.until(&format!("{expected:?}"), |process| {
            Some(seen(process)).filter(|seen| expected.iter().all(|key| seen.contains(key)))
        });
        seen.sort();
        assert_eq!(seen, Vec::from_iter(expected));
    }
}

/// What follows `prefix` on each line of a program's output that starts with it.
pub(crate) fn printed(prefix: &str) -> impl Fn(&Process) -> Vec<String> {
    move |process| {
        let output = process.stdout();
        let whole = output
            .split_inclusive('\n')
            .filter_map(|line| line.strip_suffix('\n'));
        whole
            .filter_map(|line| line.strip_prefix(prefix))
            .map(str::to_owned)
            .collect()
    }
}
