//! The credential plugin policy in kubectl's preferences file. Nothing else in that file is read.
//!
//! A plugin that kubectl would refuse is refused. So is every plugin while the file seems to state
//! a policy that cannot be understood, where kubectl may only warn and then run it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::file;
use super::options::{Env, given};
use crate::credentials::{Policy, Rule, clean};

const V1: &str = "kubectl.config.k8s.io/v1";
const VERSIONS: [&str; 3] = [
    V1,
    "kubectl.config.k8s.io/v1beta1",
    "kubectl.config.k8s.io/v1alpha1",
];

/// The fields of a `Preference` that are about plugins. An unknown one may be a misspelling, or a
/// later release's way to allow less.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Stated {
    #[serde(rename = "credentialPluginPolicy")]
    policy: String,
    #[serde(rename = "credentialPluginAllowlist")]
    allowlist: Option<Vec<Entry>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    command: String,
    /// What kubectl 1.35 calls `command`.
    name: String,
}

/// The policy in `$KUBERC`, or else in `~/.kube/kuberc`.
pub(super) fn policy(env: Env) -> Policy {
    let search_path = env("PATH").map(|list| std::env::split_paths(&list).collect());
    let is_gated = env("KUBECTL_KUBERC").is_some_and(|gate| gate.eq_ignore_ascii_case("false"));
    let location = location(env).filter(|(path, _)| !is_gated || outlives_gate(path));
    let rule = location.map_or(Rule::All, |(path, named)| {
        read(&path, named).unwrap_or_else(|problem| Rule::Only {
            commands: Vec::new(),
            refusal: format!(
                "no plugin may run until the kuberc file {} is corrected: {problem}",
                path.display()
            ),
        })
    });
    Policy {
        rule,
        search_path: search_path.unwrap_or_default(),
    }
}

/// The file, unless kuberc is turned off, and whether the user named it.
fn location(env: Env) -> Option<(PathBuf, bool)> {
    match env("KUBERC") {
        Some(path) if path == "off" => None,
        Some(path) => Some((path.into(), true)),
        None => {
            let home = env("HOME").unwrap_or_default();
            Some((Path::new(&home).join(".kube/kuberc"), false))
        }
    }
}

/// kubectl 1.38 added `v1` and dropped the `KUBECTL_KUBERC` gate, so the gate never turned off a
/// file of that version.
fn outlives_gate(path: &Path) -> bool {
    let bytes = crate::bounded::read_file(path).unwrap_or_default();
    let all = preferences(&encoding_rs::UTF_8.decode(&bytes).0).unwrap_or_default();
    all.iter().any(|preference| preference["apiVersion"] == V1)
}

fn read(path: &Path, named: bool) -> Result<Rule, String> {
    // kubectl gives up on a file that the user named, and goes on without the default one.
    let pass_over = |problem: String| {
        if named {
            return Err(problem);
        }
        tracing::warn!("ignoring {}, as kubectl does: {problem}", path.display());
        Ok(Rule::All)
    };
    let bytes = match crate::bounded::read_file(path) {
        Ok(bytes) => bytes,
        Err(cause) if cause.kind() == ErrorKind::NotFound && !named => return Ok(Rule::All),
        Err(cause) => return pass_over(format!("it cannot be read: {cause}")),
    };
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    match preferences(&text) {
        Ok(all) => stated(&all)?.rule(path),
        Err(problem) if is_about_plugins(&text) => Err(problem),
        Err(problem) => pass_over(problem),
    }
}

fn is_about_plugins(text: &str) -> bool {
    text.to_ascii_lowercase().contains("credentialplugin")
}

/// The documents that kubectl understands. A file may hold one for each release of kubectl.
fn preferences(text: &str) -> Result<Vec<Value>, String> {
    let mut all = file::documents(text)?;
    all.retain(|document| !document.is_null());
    let is_empty = all.is_empty();
    all.retain(|one| {
        one["kind"] == "Preference" && VERSIONS.iter().any(|v| one["apiVersion"] == *v)
    });
    if all.is_empty() && !is_empty {
        return Err(format!(
            "it holds no Preference of {V1} or an earlier version"
        ));
    }
    Ok(all)
}

/// What the first document to speak of plugins says.
fn stated(preferences: &[Value]) -> Result<Stated, String> {
    for preference in preferences {
        let mut fields = preference.as_object().cloned().unwrap_or_default();
        fields.retain(|key, _| is_about_plugins(key));
        if fields.is_empty() {
            continue;
        }
        let stated: Stated = serde_path_to_error::deserialize(Value::Object(fields))
            .map_err(|error| error.to_string())?;
        let has_name = (stated.allowlist.iter().flatten()).any(|entry| !entry.name.is_empty());
        if has_name && preference["apiVersion"] == V1 {
            return Err(
                "in v1 an entry of credentialPluginAllowlist has a command, not a name".into(),
            );
        }
        return Ok(stated);
    }
    Ok(Stated::default())
}

impl Stated {
    fn rule(self, path: &Path) -> Result<Rule, String> {
        let path = path.display();
        match (self.policy.as_str(), self.allowlist) {
            ("" | "AllowAll", None) => Ok(Rule::All),
            ("DenyAll", None) => Ok(Rule::Only {
                commands: Vec::new(),
                refusal: format!(
                    "credentialPluginPolicy is DenyAll in {path}; if you trust the plugin, use the policy Allowlist and list it"
                ),
            }),
            ("Allowlist", Some(entries)) if !entries.is_empty() => Ok(Rule::Only {
                commands: (entries.iter().map(Entry::command)).collect::<Result<_, _>>()?,
                refusal: format!(
                    "it is not on the credentialPluginAllowlist in {path}; add it there if you trust it"
                ),
            }),
            ("Allowlist", _) => {
                Err("the policy Allowlist needs entries in credentialPluginAllowlist".into())
            }
            ("" | "AllowAll" | "DenyAll", Some(_)) => {
                Err("credentialPluginAllowlist needs credentialPluginPolicy: Allowlist".into())
            }
            (other, _) => Err(format!(
                "credentialPluginPolicy must be AllowAll, DenyAll or Allowlist, not {other:?}"
            )),
        }
    }
}

impl Entry {
    fn command(&self) -> Result<PathBuf, String> {
        let command = given(&self.command).or(given(&self.name));
        let command = command.ok_or("an entry of credentialPluginAllowlist has no command")?;
        if given(&self.name).is_some_and(|name| name != command) {
            return Err(format!(
                "the entry {command:?} also has a name that differs; keep only its command"
            ));
        }
        let cleaned = clean(command.as_ref());
        if cleaned.as_os_str() != command {
            return Err(format!(
                "the entry {command:?} must have no ., .. or spare / in its path"
            ));
        }
        Ok(cleaned)
    }
}
