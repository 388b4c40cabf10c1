//! The Helm chart: what it renders, and its pods on a real node.

mod on_node;
mod rendering;
mod upgrading;

use std::path::Path;
use std::process::Command;

use corral_testkit::{Client, Tool, scratch_file, tool};
use serde_json::Value;

const HELMS: [Tool; 2] = [Tool::Helm3, Tool::Helm4];

/// `helm ARGS… CHART --values VALUES`, as `who`.
fn helm(version: Tool, who: &Client, args: &[&str], values: &Value) -> Command {
    let mut command = who.command(tool(version));
    command.args(args);
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy/chart"));
    command.arg("--values");
    command.arg(scratch_file("values.json", values.to_string()));
    command
}
