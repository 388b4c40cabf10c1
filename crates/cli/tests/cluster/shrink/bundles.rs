//! The bundle folder that `confine` writes.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use corral_testkit::{Program, program, run, scratch_dir, scratch_file};

use super::site::{self, BUNDLE, CSV, RULES};

#[test]
fn a_bundle_keeps_its_metadata_and_loses_the_files_of_an_earlier_run() {
    let out = site::confined("ops", &["--aggregate"]);
    assert_eq!(site::manifests(&out).len(), 5);
    site::confine(Path::new(BUNDLE), "ops", &out, &[]).success();
    assert_eq!(site::manifests(&out).len(), 3);
    let read = |path: PathBuf| fs::read_to_string(path).unwrap();
    for (ours, theirs) in [
        ("metadata/annotations.yaml", "metadata/annotations.yaml"),
        (
            "manifests/naps.example.com_customresourcedefinition.yaml",
            "manifests/naps.yaml",
        ),
    ] {
        let original = read(Path::new(BUNDLE).join(theirs));
        assert_eq!(read(out.join("bundle").join(ours)), original);
    }
}

#[test]
fn neither_the_input_nor_a_strangers_folder_is_replaced() {
    let (ours, theirs) = (site::confined("ops", &[]), scratch_dir());
    fs::create_dir(theirs.join("bundle")).unwrap();
    for (input, out) in [(ours.join("bundle"), &ours), (BUNDLE.into(), &theirs)] {
        let output = site::confine(&input, "ops", out, &[]);
        assert_eq!(output.status.code(), Some(2));
        assert!(
            output.stderr.contains("would be replaced"),
            "{}",
            output.stderr
        );
    }
    assert_eq!(fs::read_dir(theirs).unwrap().count(), 1);
}

#[test]
fn a_conversion_webhook_is_refused_with_the_offer_of_cluster_wide() {
    let csv = fs::read_to_string(Path::new(BUNDLE).join(CSV)).unwrap();
    let csv = csv.replace("ValidatingAdmissionWebhook", "ConversionWebhook");
    let (input, out) = (scratch_file("csv.yaml", csv), scratch_dir());
    let output = site::confine(&input, "ops", &out, &[]);
    assert_eq!(output.status.code(), Some(2));
    assert!(
        output.stderr.contains("--cluster-wide"),
        "{}",
        output.stderr
    );
    assert_eq!(fs::read_dir(&out).unwrap().count(), 0);
    site::confine(&input, "ops", &out, &["--cluster-wide", "--rules", RULES]).success();
}

#[test]
#[ignore = "builds the operator-framework's library; `cargo xtask compat` runs it"]
fn the_operator_frameworks_validator_passes_every_kind_of_output() {
    let validate = |out: &Path| run(Command::new(program(Program::Bundle)).arg(out.join("bundle")));
    for flags in [
        &["--namespaces", "team"][..],
        &["--namespaces", "team", "--rules", RULES, "--aggregate"],
        &["--cluster-wide", "--rules", RULES],
        &["--cluster-wide", "--rules", RULES, "--aggregate"],
        &["--strict"],
    ] {
        assert_eq!(validate(&site::confined("ops", flags)).success(), "");
    }
    let out = site::confined("ops", &[]);
    let csv = out.join("bundle/manifests/sleeper.v1.0.0.clusterserviceversion.yaml");
    let text = fs::read_to_string(&csv).unwrap();
    fs::write(csv, text.replace("supported: true", "supported: false")).unwrap();
    assert_eq!(validate(&out).status.code(), Some(1));
}
