//! Input whose rights could go unseen is read whole or refused, by each command that takes files.

use std::{fs, path::Path, process::Command};

use corral_testkit::{Output, run, scratch_dir, scratch_file};

use crate::tenant::BINARY;

const ACCOUNT: &str =
    "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: op, namespace: ops}\n";
const BINDING: &str = "apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: op}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: op}
subjects: [{kind: ServiceAccount, name: op, namespace: ops}]
";

/// An account that may create and list a resource everywhere.
fn install(group: &str, resource: &str) -> String {
    format!(
        "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {{name: op}}\n\
         rules: [{{apiGroups: ['{group}'], resources: [{resource}], verbs: [create, list]}}]\n\
         ---\n{BINDING}---\n{ACCOUNT}"
    )
}

/// What `audit`, `diff` from a bare account, and `confine` make of `input`.
fn each_command(input: &Path) -> [Output; 3] {
    let bare = scratch_file("bare.yaml", ACCOUNT);
    let confine = ["confine", "--namespaces=team-a", "--offline", "--image=x"];
    [&["audit"][..], &["diff", bare.to_str().unwrap()], &confine].map(|words| {
        let mut command = Command::new(BINARY);
        command.env_clear().env("HOME", scratch_dir());
        run(command.args(words).arg(input).args(["-n", "ops"]))
    })
}

#[track_caller]
fn assert_refused(input: &Path, cause: &str) {
    for output in each_command(input) {
        assert_eq!((output.status.code(), &*output.stdout), (Some(2), ""));
        assert!(output.stderr.contains(cause), "{output:?}");
    }
}

#[track_caller]
fn assert_seen(input: &Path, resource: &str) {
    let [audit, diff, confine] = each_command(input);
    for output in [audit, diff] {
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        assert!(output.stdout.contains(resource), "{output:?}");
    }
    assert!(confine.stderr.contains("after:  1 resource"), "{confine:?}");
}

#[test]
fn documents_with_no_separator_are_refused() {
    let joined = install("", "secrets").replace("---\n", "");
    let file = scratch_file("joined.yaml", joined);
    assert_refused(&file, "joined.yaml:6: `kind` is repeated");
}

#[test]
fn a_kustomization_is_refused_under_each_of_its_names() {
    let named =
        "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nmetadata: {name: a}\n";
    for name in ["Kustomization", "kustomization.yml", "kustomization.yaml"] {
        for head in ["", named] {
            let file = scratch_file(name, format!("{head}resources: [base.yaml]\n"));
            fs::write(file.with_file_name("base.yaml"), install("", "pods")).unwrap();
            assert_refused(file.parent().unwrap(), "unbuilt kustomization");
            assert_refused(&file, "unbuilt kustomization");
        }
    }
}

#[test]
fn a_hidden_manifest_counts_as_it_does_for_kubectl() {
    let file = scratch_file(".rights.yaml", install("", "secrets"));
    fs::write(file.with_file_name("account.yaml"), ACCOUNT).unwrap();
    fs::write(file.with_file_name(".linter.yaml"), "rules: {}\n").unwrap();
    assert_seen(file.parent().unwrap(), "secrets");
}

#[test]
fn a_resource_of_a_later_kubernetes_keeps_its_rights() {
    let file = scratch_file("newer.yaml", install("scheduling.k8s.io", "novelties"));
    assert_seen(&file, "novelties");
}
