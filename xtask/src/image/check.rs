//! Proves an image with tools that are not ours: skopeo verifies and copies it, tar unpacks it, and
//! bubblewrap runs its entrypoint with nothing else in sight.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use corral_testkit::{Tool, run, scratch_dir, tool};
use serde_json::Value;

use super::TAG;

/// The kind of user id that OpenShift assigns.
const ARBITRARY_USER: &str = "1000670000";

pub(crate) fn run_unpacked(reference: &str) -> Result<()> {
    let (copy, root) = (scratch_dir(), scratch_dir());
    // The policy is about signatures, and a local layout has none.
    let skopeo = |args: &[&str]| {
        run(Command::new(tool(Tool::Skopeo))
            .arg("--insecure-policy")
            .args(args))
        .success()
    };
    let copied = format!("dir:{}", copy.display());
    skopeo(&["copy", reference, &copied]);
    let image: Value = serde_json::from_str(&skopeo(&["inspect", &copied]))?;
    for layer in image["Layers"]
        .as_array()
        .context("the image has no layers")?
    {
        let name = layer
            .as_str()
            .unwrap_or_default()
            .trim_start_matches("sha256:");
        run(Command::new("tar")
            .arg("-xf")
            .arg(copy.join(name))
            .arg("-C")
            .arg(&root))
        .success();
    }
    let config: Value = serde_json::from_str(&skopeo(&["inspect", "--config", &copied]))?;
    let entrypoint = config["config"]["Entrypoint"][0]
        .as_str()
        .context("the image has no entrypoint")?;
    let user = config["config"]["User"]
        .as_str()
        .and_then(|user| user.split(':').next())
        .unwrap_or_default();
    ensure!(
        user.parse::<u32>().is_ok_and(|id| id != 0),
        "the image's user is {user:?}"
    );
    for user in [user, ARBITRARY_USER] {
        let mut bwrap = Command::new(tool(Tool::Bubblewrap));
        bwrap
            .args(["--unshare-user", "--clearenv", "--uid", user, "--ro-bind"])
            .arg(&root);
        let version = run(bwrap.args(["/", entrypoint, "--version"])).success();
        ensure!(version.contains(TAG), "the image's binary says {version:?}");
        eprintln!(
            "ran from the unpacked layers as user {user}: {}",
            version.trim()
        );
    }
    Ok(())
}
