//! The output folder and the terminal summary. Every file is written in full before any replaces
//! an earlier one.

use std::{fs, path::Path};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result, ensure};
use corral_manifest::{Object, Report, confine::Confined, report::Tone, yaml};

use crate::stderr;

pub(crate) const TENANT: &str = "tenant.yaml";
pub(crate) const ADMIN: &str = "admin.yaml";
pub(crate) const REQUEST: &str = "request.md";

/// Writes the three files into `dir`, and `more` by their paths within it. An earlier `admin.yaml`
/// goes if nothing is needed now, and the request names the earlier bindings that are now stale.
pub(crate) fn write_dir(
    dir: &Path,
    confined: &mut Confined,
    more: Vec<(&str, String)>,
) -> Result<()> {
    let current = confined.admin.iter().chain(&confined.tenant);
    confined.report.supersede(&earlier_bindings(dir), current);
    let mut files = vec![
        (TENANT, Some(yaml::write(&confined.tenant))),
        (
            ADMIN,
            (!confined.admin.is_empty()).then(|| yaml::write(&confined.admin)),
        ),
        (REQUEST, Some(confined.report.markdown())),
    ];
    files.extend(more.into_iter().map(|(path, text)| (path, Some(text))));
    replace(dir, &files).with_context(|| format!("cannot write into {}", dir.display()))
}

fn replace(dir: &Path, files: &[(&str, Option<String>)]) -> Result<()> {
    fs::create_dir_all(dir)?;
    let staging = tempfile::Builder::new()
        .prefix(".confine")
        .tempdir_in(dir)?;
    let staged = |name: &str| staging.path().join(name.replace('/', "_"));
    for (name, text) in files {
        ensure!(!dir.join(name).is_dir(), "{name} is a folder");
        if let Some(text) = text {
            fs::create_dir_all(dir.join(name).parent().unwrap_or(dir))?;
            fs::write(staged(name), text)?;
        }
    }
    for (name, text) in files {
        let target = dir.join(name);
        if text.is_some() {
            fs::rename(staged(name), target)?;
        } else if target.exists() {
            fs::remove_file(target)?;
        }
    }
    Ok(())
}

/// The bindings of an earlier run into `dir`. Files that don't read as manifests are not ours.
fn earlier_bindings(dir: &Path) -> Vec<Object> {
    let read = |name| yaml::read(name, &may_bind(fs::read(dir.join(name)).ok()?)).ok();
    let objects = [ADMIN, TENANT].into_iter().filter_map(read).flatten();
    objects.filter(Object::is_binding).collect()
}

/// The documents of a YAML stream that may be bindings. Parsing the rest would double a run's time.
fn may_bind(stream: Vec<u8>) -> Vec<u8> {
    match String::from_utf8(stream) {
        Ok(text) => {
            let documents = text.split_inclusive("\n---");
            let kept: String = documents.filter(|text| text.contains("Binding")).collect();
            kept.into()
        }
        Err(other_encoding) => other_encoding.into_bytes(),
    }
}

/// Prints the summary on standard error, in colour on a terminal.
pub(crate) fn summarize(report: &Report) {
    for line in report.summary() {
        let style = match line.tone {
            Tone::Plain => Style::new(),
            Tone::Heading => Style::new().bold(),
            Tone::Good => AnsiColor::Green.on_default().bold(),
            Tone::Warning => AnsiColor::Yellow.on_default(),
            Tone::Bad => AnsiColor::Red.on_default().bold(),
        };
        stderr::say_styled(style, &line.text);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn earlier_bindings_are_found_however_the_file_was_saved() {
        let kinds = ["Role", "RoleBinding", "Role", "ClusterRoleBinding", "Role"];
        let document = |kind| {
            format!(
                "--- # ours\napiVersion: rbac.authorization.k8s.io/v1\nkind: {kind}\nmetadata: {{name: a}}\n"
            )
        };
        let text = kinds.map(document).concat();
        let marked = format!("\u{feff}{text}");
        let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let dir = tempfile::tempdir().unwrap();
        for bytes in [
            utf16,
            text.replace('\n', "\r\n").into_bytes(),
            marked.into(),
            text.into(),
        ] {
            fs::write(dir.path().join(TENANT), bytes).unwrap();
            let found = earlier_bindings(dir.path());
            let found: Vec<_> = found.iter().map(Object::kind).collect();
            assert_eq!(found, ["RoleBinding", "ClusterRoleBinding"]);
        }
    }
}
