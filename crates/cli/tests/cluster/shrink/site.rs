//! The sample bundle confined into a folder, and installed as OLM's source says that OLM would.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use corral_manifest::{Object, csv, yaml};
use corral_testkit::{Lab, Output, run, scratch_dir, scratch_file};

use crate::tenant::BINARY;

pub(super) const BUNDLE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/sleeper-bundle");
pub(super) const RULES: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/fixtures/sleeper-rules.yaml"
);
pub(super) const IMAGE: &str = "lab.test/sleepers-sidecar:1";
pub(super) const CSV: &str = "manifests/sleeper.clusterserviceversion.yaml";

pub(super) fn confine(input: &Path, home: &str, out: &Path, flags: &[&str]) -> Output {
    let mut command = Command::new(BINARY);
    command.arg("confine").arg(input).arg("--out").arg(out);
    run(command
        .args(["--offline", "--image", IMAGE, "-n", home])
        .args(flags))
}

/// The output folder of a run on the sample bundle.
pub(super) fn confined(home: &str, flags: &[&str]) -> PathBuf {
    let out = scratch_dir();
    confine(Path::new(BUNDLE), home, &out, flags).success();
    out
}

/// The objects of a file; none if it is absent.
pub(super) fn read(path: &Path) -> Vec<Object> {
    yaml::read("output", &fs::read(path).unwrap_or_default()).unwrap()
}

pub(super) fn manifests(out: &Path) -> Vec<Object> {
    let files = fs::read_dir(out.join("bundle/manifests")).unwrap();
    files.flat_map(|file| read(&file.unwrap().path())).collect()
}

pub(super) fn apply(text: &str) {
    apply_in(Lab::shared(), text);
}

fn apply_in(lab: &Lab, text: &str) {
    let file = scratch_file("objects.yaml", text);
    let arguments = ["apply", "--server-side", "-f", &file.to_string_lossy()];
    lab.admin().kubectl(&arguments).success();
}

/// Applies `admin.yaml`, then the accounts, roles and Deployments of the bundle. `permissions` are
/// copied to the OperatorGroup's targets, or promoted if there is none.
pub(super) fn install(lab: &Lab, out: &Path, home: &str) {
    let (groups, mut objects): (Vec<_>, Vec<_>) = read(&out.join("admin.yaml"))
        .into_iter()
        .partition(|object| object.kind() == "OperatorGroup");
    let targets = groups.iter().flat_map(|group| {
        let names = group.value()["spec"]["targetNamespaces"].as_array();
        names.unwrap().iter().map(|name| name.as_str().unwrap())
    });
    let mut bundle = manifests(out);
    bundle.retain(|object| object.kind() != "CustomResourceDefinition");
    for csv in bundle.iter_mut().filter(|object| csv::is_csv(object)) {
        // Tests share a cluster, and the names of cluster-scoped objects follow the CSV's.
        csv.edit(|value| value["metadata"]["name"] = home.into());
    }
    for object in csv::unfold(&bundle, home, csv::Mode::Widest).unwrap() {
        for target in targets.clone().filter(|target| *target != home) {
            if object.kind().starts_with("Role") {
                let mut copy = object.clone();
                copy.set_namespace(target);
                objects.push(copy);
            }
        }
        objects.push(object);
    }
    apply_in(lab, &yaml::write(&objects));
}
