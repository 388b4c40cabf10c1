//! The notices that the licences of the linked crates ask a binary to carry.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::output;
use crate::workspace::cargo;

pub(super) const FILE: &str = "THIRD-PARTY-LICENSES";

/// Each crate in a binary for `target` with its licence, then each distinct licence file once.
pub(super) fn notices(target: &str) -> Result<String> {
    let tree =
        "tree --locked --package kube-corral --edges normal,no-proc-macro --prefix none --target";
    let tree = output(cargo(tree).arg(target))?;
    let linked = tree.lines().map(|line| line.trim_end_matches(" (*)"));
    let linked: BTreeSet<_> = linked.collect();
    let metadata =
        output(cargo("metadata --locked --format-version 1 --filter-platform").arg(target))?;
    let metadata: Value = serde_json::from_str(&metadata)?;

    let mut out = String::from("kube-corral is linked with these crates.\n\n");
    let mut texts = BTreeMap::<_, BTreeSet<_>>::new();
    for package in metadata["packages"].as_array().into_iter().flatten() {
        let field = |key: &str| package[key].as_str().unwrap_or_default();
        // Our own crates are followed by their path, and so are not found.
        let name = format!("{} v{}", field("name"), field("version"));
        if linked.contains(name.as_str()) {
            out += &format!("{name}: {}\n", field("license"));
            let folder = Path::new(field("manifest_path")).with_file_name("");
            let found = licence_files(&folder).with_context(|| format!("cannot read {name}"))?;
            for text in found {
                texts.entry(text).or_default().insert(name.clone());
            }
        }
    }
    for (text, names) in texts {
        out += &format!("\n===== {}\n\n{text}\n", Vec::from_iter(names).join(", "));
    }
    Ok(out)
}

fn licence_files(folder: &Path) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        let starts = ["licen", "copying", "copyright", "notice"];
        if starts.iter().any(|start| name.starts_with(start)) && entry.path().is_file() {
            texts.push(
                String::from_utf8_lossy(&fs::read(entry.path())?)
                    .trim_end()
                    .into(),
            );
        }
    }
    Ok(texts)
}
