//! The manifest by which krew installs the binary as `kubectl corral`.

use std::collections::BTreeMap;

use corral_manifest::yaml;
use corral_testkit::sha256;
use serde_json::json;

use super::{Build, licences};
use crate::workspace::VERSION;

/// krew wants it named for the plugin.
pub(super) const FILE: &str = "corral.yaml";

const DESCRIPTION: &str = "\
Runs operators and tools inside chosen namespaces, unmodified, without
cluster-wide rights. Also rewrites installs to need fewer rights, and audits,
compares and learns RBAC.
";

/// `files` holds the archive of each of `builds`.
pub(super) fn manifest(
    builds: &[Build],
    files: &BTreeMap<String, Vec<u8>>,
    base_url: Option<&str>,
) -> String {
    let base = base_url.map(|url| format!("{}/", url.trim_end_matches('/')));
    let platform = |build: &Build| {
        let (archive, folder) = (build.archive_name(), build.name());
        let wanted = ["kube-corral", "LICENSE", licences::FILE];
        json!({
            "selector": {"matchLabels": {"os": build.os, "arch": build.arch}},
            "uri": format!("{}{archive}", base.as_deref().unwrap_or_default()),
            "sha256": sha256(&files[&archive]),
            "files": wanted.map(|name| json!({"from": format!("{folder}/{name}"), "to": "."})),
            "bin": "kube-corral",
        })
    };
    yaml::to_string(&json!({
        "apiVersion": "krew.googlecontainertools.github.com/v1alpha2",
        "kind": "Plugin",
        "metadata": {"name": "corral"},
        "spec": {
            "version": format!("v{VERSION}"),
            "shortDescription": "Run tools inside chosen namespaces",
            "description": DESCRIPTION,
            "platforms": Vec::from_iter(builds.iter().map(platform)),
        },
    }))
}
