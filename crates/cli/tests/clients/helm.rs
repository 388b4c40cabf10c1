//! `helm list -A`, which lists Secrets by label.

use std::collections::BTreeSet;

use corral_testkit::{Tool, run, scratch_file, tool};
use serde_json::Value;

use crate::stage::Stage;

fn lists_the_scopes_releases(helm: Tool, stage: &Stage) {
    let helm = tool(helm);
    let chart = scratch_file("Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n");
    for namespace in stage.everywhere() {
        let mut install = stage.lab.admin().command(&helm);
        run(install
            .args(["install", "app", "-n", namespace])
            .arg(chart.with_file_name("")))
        .success();
    }
    let output = run(stage.run(&[], &helm).args(["list", "-A", "-o", "json"])).success();
    let releases: Vec<Value> = serde_json::from_str(&output).expect("a JSON list");
    let key = |release: &Value| {
        Some(format!(
            "{}/{}",
            release["namespace"].as_str()?,
            release["name"].as_str()?
        ))
    };
    let seen: BTreeSet<_> = releases.iter().filter_map(key).collect();
    assert_eq!(seen, stage.expected(&["app"]));
}

#[test]
fn helm_3_lists_the_scopes_releases() {
    lists_the_scopes_releases(Tool::Helm3, &Stage::new());
}

#[test]
fn helm_4_lists_the_scopes_releases() {
    lists_the_scopes_releases(Tool::Helm4, &Stage::new());
}

#[test]
fn helm_lists_them_through_the_gateway_too() {
    for helm in [Tool::Helm3, Tool::Helm4] {
        lists_the_scopes_releases(helm, &Stage::at_gateway());
    }
}
