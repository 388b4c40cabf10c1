//! Manifests from files, folders and standard input, in an order that is the same on every run.

use std::{
    fs,
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use corral_manifest::{Access, Object, confine::Rules, yaml};

use crate::stderr;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Every object in `paths`, of which there must be at least one.
pub(crate) fn read(paths: &[PathBuf]) -> Result<Vec<Object>> {
    let mut files = Vec::new();
    for path in paths {
        collect(path, &mut files)?;
    }
    let (mut objects, mut room) = (Vec::new(), yaml::MAX_BYTES);
    for file in &files {
        let name = name(file);
        let bytes = bytes(file, room).with_context(|| format!("cannot read {name}"))?;
        ensure!(
            bytes.len() <= room,
            "{name}: the input is larger than the limit of {} MiB",
            yaml::MAX_BYTES >> 20
        );
        room -= bytes.len();
        objects.extend(yaml::read(&name, &bytes)?);
    }
    let names: Vec<_> = paths.iter().map(|path| name(path)).collect();
    ensure!(
        !objects.is_empty(),
        "{}: the input is empty: it holds no Kubernetes object",
        names.join(", ")
    );
    Ok(objects)
}

/// The namespace that was given, or else a guess, of which the user is told.
pub(crate) fn home(given: Option<&String>, objects: &[Object]) -> String {
    given.cloned().unwrap_or_else(|| {
        let home = Access::likely_home(objects);
        stderr::say(&format!(
            "Taking the install's namespace to be {home:?}; -n names another."
        ));
        home
    })
}

/// Whether `path` is the folder of an OLM bundle.
pub(crate) fn is_bundle(path: &Path) -> bool {
    path.join("metadata/annotations.yaml").is_file() && path.join("manifests").is_dir()
}

/// The file of `--rules`.
pub(crate) fn rules(path: &Path) -> Result<Rules> {
    let name = name(path);
    let bytes = bytes(path, yaml::MAX_BYTES).with_context(|| format!("cannot read {name}"))?;
    Ok(Rules::read(&name, &bytes)?)
}

pub(crate) fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn name(path: &Path) -> String {
    if is_stdin(path) {
        "(stdin)".into()
    } else {
        path.display().to_string()
    }
}

/// Up to one byte more than `room`, so that an endless input ends in an error.
fn bytes(path: &Path, room: usize) -> Result<Vec<u8>> {
    let source: Box<dyn Read> = if is_stdin(path) {
        ensure!(
            !io::stdin().is_terminal(),
            "it is a terminal; pipe manifests in, or name a file"
        );
        Box::new(io::stdin().lock())
    } else {
        Box::new(fs::File::open(path)?)
    };
    let mut bytes = Vec::new();
    source.take(room as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Adds `path`, or the manifests under it. Hidden entries and links to folders are passed over.
fn collect(path: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    if is_stdin(path) || !path.is_dir() {
        files.push(path.into());
        return Ok(());
    }
    // The rest of an OLM bundle is metadata and test settings, which are not installed.
    if is_bundle(path) {
        return collect(&path.join("manifests"), files);
    }
    let name = path.display();
    ensure!(
        !path.join("Chart.yaml").exists(),
        "{name} is an unrendered Helm chart; pipe `helm template --include-crds` in, and give - as the file"
    );
    ensure!(
        !path.join("kustomization.yaml").exists(),
        "{name} is an unbuilt kustomization; pipe `kustomize build` in, and give - as the file"
    );
    let entries = fs::read_dir(path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut entries = entries.with_context(|| format!("cannot read {name}"))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        let is_manifest = path.extension().is_some_and(|found| {
            EXTENSIONS
                .iter()
                .any(|known| found.eq_ignore_ascii_case(known))
        });
        if entry.file_type()?.is_dir() || is_manifest && !path.is_dir() {
            collect(&path, files)?;
        }
    }
    Ok(())
}
