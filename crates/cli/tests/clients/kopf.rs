//! kopf, which learns of new resources from a watch of CRDs, and of nothing from a list of them.

use corral_testkit::{Lab, Process, eventually, programs_dir, python_clients};
use serde_json::json;

use crate::stage::{Stage, printed};

const GROUP: &str = "kopf.example.test";

/// Defines the kind, and creates an object called `name` in every namespace.
fn introduce(stage: &Stage, kind: &str, name: &str) {
    let (admin, plural) = (stage.lab.admin(), format!("{}s", kind.to_lowercase()));
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let definition = json!({"metadata": {"name": format!("{plural}.{GROUP}")}, "spec": {
        "group": GROUP,
        "names": {"kind": kind, "plural": plural},
        "scope": "Namespaced",
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
    }});
    admin
        .post(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            &definition,
        )
        .ok();
    let root = format!("/apis/{GROUP}/v1");
    eventually("the new resource", || {
        (admin.get(&format!("{root}/{plural}")).status == 200).then_some(())
    });
    let object =
        json!({"apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": {"name": name}});
    stage.create(&root, &plural, &object);
}

#[test]
fn kopf_handles_the_scopes_objects_also_of_a_kind_defined_while_it_runs() {
    let kopf = python_clients().join("kopf");
    let stage = Stage::with_role(&Lab::shared().role(json!([
        {"apiGroups": [GROUP], "resources": ["*"], "verbs": ["list", "watch", "patch"]},
        {"apiGroups": [""], "resources": ["events"], "verbs": ["create"]},
    ])));
    introduce(&stage, "Apple", "early");
    let mut command = stage.run(
        &["--cluster-resource=crds=derive", "--log-level=debug"],
        kopf,
    );
    command
        .args(["run", "--standalone", "--all-namespaces"])
        .env("PYTHONDONTWRITEBYTECODE", "1");
    let mut process = Process::spawn(command.arg(programs_dir().join("python/kopf_operator.py")));
    stage.sees(&mut process, &["early"], printed("seen "));
    // kopf misses a kind that is defined between its discovery and its list, on any server.
    process.until("the watch of CRDs", |process| {
        let is_watch =
            |line: &str| line.contains("watch") && line.contains("/customresourcedefinitions");
        process.stderr().lines().any(is_watch).then_some(())
    });
    introduce(&stage, "Pear", "late");
    stage.sees(&mut process, &["early", "late"], printed("seen "));
}
