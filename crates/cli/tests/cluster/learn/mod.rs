//! `--record` and `learn`.

mod controller;
mod logs;
mod recording;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use corral_manifest::yaml;
use corral_rbac::{PolicyRule, Rights};
use corral_testkit::{Output, run};
use serde_json::Value;

use crate::tenant::BINARY;

fn learn(file: &Path, args: &[&str]) -> Output {
    run(Command::new(BINARY).arg("learn").arg(file).args(args))
}

/// What the roles in `learn`'s output grant, by namespace; the empty one is the cluster.
fn granted(output: &str) -> BTreeMap<String, Rights> {
    let objects = yaml::read("output", output.as_bytes()).unwrap();
    let roles = objects.iter().filter(|role| role.kind().ends_with("Role"));
    roles
        .map(|role| {
            let rules = PolicyRule::from_role(role.value()).unwrap();
            (
                role.namespace().unwrap_or_default().into(),
                Rights::from_rules(&rules),
            )
        })
        .collect()
}

/// The whole lines of a log that is still being written.
fn lines(log: &Path) -> Vec<Value> {
    let text = std::fs::read_to_string(log).unwrap_or_default();
    text.lines().flat_map(serde_json::from_str).collect()
}
