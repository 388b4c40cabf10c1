//! The bundle folder that `confine` writes, and the sidecar in its deployments.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use corral_testkit::{
    Lab, Pod, Program, Tool, eventually_eq, program, run, scratch_dir, scratch_file, tool,
};
use serde_json::json;

use super::site::{self, BUNDLE, CSV, RULES};
use crate::tenant::BINARY;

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
fn the_sidecar_takes_its_scope_from_olm_and_will_not_start_with_none() {
    let lab = Lab::shared();
    let (home, team) = (lab.namespace("home"), lab.namespace("team"));
    site::install(&site::confined(&home, &["--namespaces", &team]), &home);
    let account = lab.service_account(&home, "sleeper");
    let pods = format!("/api/v1/namespaces/{team}/pods");
    eventually_eq("the copied Role", || account.client.get(&pods).status, 200);
    let deployment = format!("/apis/apps/v1/namespaces/{home}/deployments/sleeper");
    let spec = &lab.admin().get(&deployment).ok()["spec"]["template"]["spec"];
    let pod = |name: &str, targets: &str| {
        let metadata = json!({"name": name, "annotations": {"olm.targetNamespaces": targets}});
        let path = format!("/api/v1/namespaces/{home}/pods");
        let pod = json!({"metadata": metadata, "spec": spec});
        Pod::new(lab, &lab.admin().post(&path, &pod).ok())
    };

    let global = pod("global", "");
    let mut unprobed = global.spec["initContainers"][0].clone();
    (unprobed["startupProbe"], unprobed["livenessProbe"]) = (json!(null), json!(null));
    let output = global.start(&unprobed, Path::new(BINARY)).wait();
    assert_eq!(output.status.code(), Some(2));
    assert!(output.stderr.contains("is empty"), "{}", output.stderr);

    let targeted = pod("targeted", &format!("{home},{team}"));
    let _sidecar = targeted.start(&targeted.spec["initContainers"][0], Path::new(BINARY));
    let mut app = targeted.spec["containers"][0].clone();
    lab.create_deployment(&team, "web");
    app["args"] = json!(["get", "deployments", "--all-namespaces", "--output=name"]);
    let kubectl = tool(Tool::Kubectl);
    let listed = targeted.start(&app, &kubectl).wait().success();
    assert_eq!(listed, "deployment.apps/sleeper\ndeployment.apps/web\n");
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
