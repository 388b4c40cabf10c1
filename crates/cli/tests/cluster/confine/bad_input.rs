//! The command with no cluster: where its input comes from, and what it refuses.

use std::{fs, process::Command};

use corral_testkit::{Output, Process, scratch_dir, scratch_file};

use super::tenant::SAMPLE;
use crate::tenant::BINARY;

fn confine(arguments: &[&str], input: &str) -> Output {
    let mut command = Command::new(BINARY);
    command
        .env_remove("KUBECONFIG")
        .env_remove("KUBERNETES_SERVICE_HOST")
        .env("HOME", scratch_dir());
    command
        .args(["confine", "-n", "ops", "--image", "corral"])
        .args(arguments);
    Process::spawn_with_input(&command, input).wait()
}

#[test]
fn a_file_a_folder_and_standard_input_give_the_same_tenant_part() {
    let piped = confine(&["-"], SAMPLE);
    assert!(piped.stderr.contains("assuming") && piped.stderr.contains("--out"));
    let expected = piped.success();
    assert!(
        expected.contains("kind: Deployment") && !expected.contains("CustomResourceDefinition")
    );

    let folder = scratch_dir();
    fs::create_dir(folder.join("more")).unwrap();
    let (first, rest) = SAMPLE.split_once("---\n").unwrap();
    for (name, text) in [
        ("crd.yml", first),
        ("more/rest.YAML", rest),
        ("README.md", "text"),
        (".hidden.yaml", "["),
    ] {
        fs::write(folder.join(name), text).unwrap();
    }
    for path in [folder, scratch_file("all.txt", SAMPLE)] {
        assert_eq!(confine(&[path.to_str().unwrap()], "").success(), expected);
    }
}

#[test]
fn bad_input_exits_2_with_its_cause_and_writes_nothing() {
    let line = SAMPLE.lines().count() + 2;
    let chart = scratch_file("Chart.yaml", "name: a");
    for (arguments, input, expected) in [
        (
            &["-"][..],
            format!("{SAMPLE}---\na: b: c\n"),
            format!("(stdin):{line}: broken YAML"),
        ),
        (
            &["-"],
            format!("{SAMPLE}---\n{{{{- if .Values.a }}}}\n"),
            format!("(stdin):{line}: this is an unrendered template"),
        ),
        (
            &["-"],
            "# nothing\n---\n".into(),
            "(stdin): the input is empty".into(),
        ),
        (
            &["/dev/zero"],
            String::new(),
            "larger than the limit of 64 MiB".into(),
        ),
        (
            &["absent.yaml"],
            String::new(),
            "cannot read absent.yaml".into(),
        ),
        (
            &[chart.parent().unwrap().to_str().unwrap()],
            String::new(),
            "unrendered Helm chart".into(),
        ),
        (
            &["-", "--namespaces", "team-*", "--no-cluster-objects"],
            SAMPLE.into(),
            "only an admin can grant rights by glob".into(),
        ),
        (
            &["-", "--namespaces=a,b-*", "--grant-namespace=a"],
            SAMPLE.into(),
            "could take its token".into(),
        ),
        (
            &["-", "--namespaces=a", "--grant-namespace=b"],
            SAMPLE.into(),
            "needs no grant".into(),
        ),
        (
            &["-"],
            "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {containers: 3}\n".into(),
            "spec.containers must be a list".into(),
        ),
        (
            &["-", "--strict", "--cluster-role=cluster-admin"],
            SAMPLE.into(),
            "--strict cannot narrow".into(),
        ),
        (
            &["-", "--delegate-to", "ada"],
            SAMPLE.into(),
            "user:NAME".into(),
        ),
    ] {
        let out = scratch_dir().join("out");
        let output = confine(
            &[arguments, &["--out", out.to_str().unwrap()]].concat(),
            &input,
        );
        assert!(
            output.stderr.contains(&expected),
            "{expected}: {}",
            output.stderr
        );
        assert_eq!(
            (output.status.code(), output.stdout.as_str(), out.exists()),
            (Some(2), "", false)
        );
    }
}

#[test]
fn the_input_is_never_overwritten() {
    let file = scratch_file("tenant.yaml", SAMPLE);
    let folder = file.parent().unwrap().to_str().unwrap();
    let output = confine(&[folder, "--out", folder], "");
    assert!(output.stderr.contains("is part of the input"));
    assert_eq!(fs::read_to_string(file).unwrap(), SAMPLE);
}
