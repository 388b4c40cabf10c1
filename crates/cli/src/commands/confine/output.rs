//! The output folder and the terminal summary. Every file is written in full before any replaces
//! an earlier one.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result, ensure};
use corral_confine::render::{self, Tone};
use corral_confine::{Confined, File, Phase, REQUEST, Report, SIGNATURE, adapt::chart};
use corral_manifest::{Object, yaml};

use crate::stderr;

/// Writes each phase and the request into `dir`, and `more` by their paths within it. An earlier
/// phase's file goes if that phase is now empty. A file that we did not write is never touched.
pub(crate) fn write_dir(dir: &Path, confined: &mut Confined, more: Vec<File>) -> Result<()> {
    let had_admin_only =
        dir.join(Phase::Admin.file()).exists() && !dir.join(Phase::Shared.file()).exists();
    let optional = confined.phases[Phase::Optional].len();
    let [admin, tenant] = [Phase::Admin, Phase::Tenant].map(|phase| earlier_rbac(dir, phase));
    confined.set_hooks_aside();
    confined.follow(&admin, &tenant);
    let (phases, request) = (&confined.phases, render::request(&confined.report));
    let request = File::new(REQUEST, request);
    let files: Vec<_> = phases.files().chain([request]).chain(more).collect();
    for file in &files {
        ensure!(
            may_replace(dir, file.path),
            "{} would be replaced, and it was not written by confine; rename it, or give another --out",
            dir.join(file.path).display()
        );
    }
    let is_stale =
        |name: &&str| files.iter().all(|file| file.path != *name) && may_replace(dir, name);
    let stale = Vec::from_iter(Phase::ALL.map(Phase::file).into_iter().filter(is_stale));
    replace(dir, &files, &stale).with_context(|| format!("cannot write into {}", dir.display()))?;
    if had_admin_only && !phases[Phase::Shared].is_empty() {
        stderr::say(
            "Note: CRDs and Namespaces are now in shared.yaml. Wherever admin.yaml is committed or applied, add shared.yaml in the same change.",
        );
    }
    if phases[Phase::Optional].len() < optional {
        stderr::say(
            "Note: optional roles stay in admin.yaml for now, so that no GitOps tool prunes them. request.md says how to move them.",
        );
    }
    Ok(())
}

/// Prints what the admin must do with the files in `dir`, if anything, and then the tenant's step.
pub(crate) fn show_next_steps(dir: &Path, report: &Report, next: &str) {
    let commands = render::admin_commands(report, dir, "").join("\n  ");
    let request = dir.join(REQUEST);
    let request = request.display();
    stderr::say(&match commands.is_empty() {
        true => format!("The details are in {request}.\nNext, {next}"),
        false => format!(
            "First, the admin reads {request}, which also says how to convert an existing install, and runs these commands.\n  {commands}\nNext, {next}"
        ),
    });
}

/// Whether the file `name` in `dir` is absent, or was written by us.
///
/// Release 0.1.0 signed nothing. Its files are known by its request beside them, which names
/// `admin.yaml` if there was one, or else by the label on the objects that it generated.
pub(crate) fn may_replace(dir: &Path, name: &str) -> bool {
    let read = |name| {
        let bytes = fs::read(dir.join(name)).unwrap_or_default();
        encoding_rs::UTF_8.decode(&bytes).0.into_owned()
    };
    let (text, request) = (read(name), read(REQUEST));
    let is_request = request.starts_with("# Request: an install in ");
    let is_labelled = text.contains("    kube-corral/install: ");
    match name {
        _ if dir.join(name).symlink_metadata().is_err() || text.contains(SIGNATURE) => true,
        _ if name.starts_with("chart/") => read("chart/Chart.yaml").contains(chart::DESCRIPTION),
        _ if request.contains(SIGNATURE) => false,
        REQUEST => is_request,
        _ => match Phase::ALL.into_iter().find(|phase| phase.file() == name) {
            Some(Phase::Admin) => is_labelled || is_request && request.contains(" in `admin.yaml`"),
            Some(Phase::Tenant) | None => is_labelled || is_request,
            Some(_) => false,
        },
    }
}

/// Creates a file. Only its owner can read a private one, from the first byte on.
pub(super) fn create(path: &Path, text: &str, is_private: bool) -> io::Result<()> {
    let mut options = fs::OpenOptions::new();
    options.write(true).create_new(true);
    options.mode(if is_private { 0o600 } else { 0o666 });
    options.open(path)?.write_all(text.as_bytes())
}

fn replace(dir: &Path, files: &[File], stale: &[&str]) -> Result<()> {
    fs::create_dir_all(dir)?;
    let staging = tempfile::Builder::new()
        .prefix(".confine")
        .tempdir_in(dir)?;
    let staged = |file: &File| staging.path().join(file.path.replace('/', "_"));
    for file in files {
        let target = dir.join(file.path);
        ensure!(!target.is_dir(), "{} is a folder", file.path);
        fs::create_dir_all(target.parent().unwrap_or(dir))?;
        create(&staged(file), &file.text, file.is_private)?;
    }
    for file in files {
        fs::rename(staged(file), dir.join(file.path))?;
    }
    let stale = stale.iter().map(|name| dir.join(name));
    for path in stale.filter(|path| path.is_file()) {
        fs::remove_file(path)?;
    }
    Ok(())
}

/// The RBAC objects of an earlier run into `dir`. The bindings in a user's own file are not ours to delete.
fn earlier_rbac(dir: &Path, phase: Phase) -> Vec<Object> {
    let read = |name| yaml::read(name, &may_be_rbac(fs::read(dir.join(name)).ok()?)).ok();
    let ours = Some(phase.file()).filter(|name| may_replace(dir, name));
    let mut objects = ours.and_then(read).unwrap_or_default();
    objects.retain(|object| object.is_binding() || object.kind() == "ClusterRole");
    objects
}

/// The documents of a YAML stream that may be bindings or ClusterRoles. Parsing the rest would
/// double a run's time.
fn may_be_rbac(stream: Vec<u8>) -> Vec<u8> {
    match String::from_utf8(stream) {
        Ok(text) => {
            let documents = text.split_inclusive("\n---");
            let kept: String = documents
                .filter(|text| text.contains("Binding") || text.contains("ClusterRole"))
                .collect();
            kept.into()
        }
        Err(other_encoding) => other_encoding.into_bytes(),
    }
}

/// Prints the summary on standard error, in colour on a terminal.
pub(crate) fn summarize(report: &Report) {
    for (tone, line) in render::summary(report) {
        let style = match tone {
            Tone::Plain => Style::new(),
            Tone::Heading => Style::new().bold(),
            Tone::Good => AnsiColor::Green.on_default().bold(),
            Tone::Warning => AnsiColor::Yellow.on_default(),
            Tone::Bad => AnsiColor::Red.on_default().bold(),
        };
        stderr::say_styled(style, &line);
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
                "--- # {SIGNATURE}\napiVersion: rbac.authorization.k8s.io/v1\nkind: {kind}\nmetadata: {{name: a}}\n"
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
            fs::write(dir.path().join(Phase::Tenant.file()), bytes).unwrap();
            let found = earlier_rbac(dir.path(), Phase::Tenant);
            let found: Vec<_> = found.iter().map(Object::kind).collect();
            assert_eq!(found, ["RoleBinding", "ClusterRoleBinding"]);
        }
    }
}
