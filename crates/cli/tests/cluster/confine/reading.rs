//! Our reader and writer against kubectl's own reading.

use std::process::Command;

use corral_manifest::yaml;
use corral_testkit::{Tool, run, scratch_file, tool};
use serde_json::Value;

const HEAD: &str = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n";
const JSON: &str =
    r#"{"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "a"}, "x": 1, "x": "yes"}"#;

/// The objects that kubectl reads in `bytes`, unless it refuses them.
fn by_kubectl(bytes: &[u8]) -> Option<Vec<Value>> {
    let mut command = Command::new(tool(Tool::Kubectl));
    command.env("KUBECONFIG", scratch_file("empty", ""));
    command.args(["label", "--local", "-o", "json", "absent-", "-f"]);
    let output = run(command.arg(scratch_file("in.yaml", bytes)));
    let objects = serde_json::Deserializer::from_str(&output.stdout)
        .into_iter::<Value>()
        .map(|object| {
            let mut object = object.expect("kubectl prints JSON");
            object["metadata"]
                .as_object_mut()
                .map(|metadata| metadata.remove("labels"));
            object
        });
    output.status.success().then(|| objects.collect())
}

#[track_caller]
fn assert_agree(bytes: &[u8]) {
    let objects = yaml::read("in.yaml", bytes).ok();
    let ours = objects.as_ref().map(|all| {
        all.iter()
            .map(|object| object.value().clone())
            .collect::<Vec<_>>()
    });
    assert_eq!(
        ours,
        by_kubectl(bytes),
        "in:\n{}",
        String::from_utf8_lossy(bytes)
    );
    if let (Some(objects), Some(values)) = (objects, ours.filter(|all| !all.is_empty())) {
        let afresh: String = values
            .iter()
            .map(|value| format!("---\n{}", yaml::to_string(value)))
            .collect();
        let both = by_kubectl((yaml::write(&objects) + &afresh).as_bytes());
        assert_eq!(
            both,
            Some([values.clone(), values].concat()),
            "out:\n{afresh}"
        );
    }
}

#[test]
fn scalars_mean_what_they_mean_to_kubectl() {
    let scalars = "yes on y Y Off N n yEs NO True tRUE ~ null Null nULL 0644 089 0o17 0O17 1_000 0b11 -0b11 0x1F -0x1f 0X1F +12 -0 1:30 \
        2001-01-01 2001-01-01T00:00:00Z = 1e3 1E+3 1.0 1. .5 -.5 1.5e-3 1_0.5 _1 0x 1e 1.2.3 +inf -nan 1e999 0x_1 ._5 .5_5 9223372036854775807 \
        !!str\t5 !!int\t'5' !!float\t'5' !!bool\t'yes' !!binary\taGk= !custom\t5 !!null\t~ <<x --a 'it''s' \"\\u00e9\\t\\x41\" a#b a:b";
    let each = scalars
        .split(' ')
        .enumerate()
        .map(|(index, scalar)| format!("s{index}: {}\n", scalar.replace('\t', " ")));
    assert_agree(
        format!(
            "{HEAD}{}keys: {{yes: 1, Off: 2, 0644: 3, 1.5: 4, 'on': 5}}\n",
            each.collect::<String>()
        )
        .as_bytes(),
    );
}

#[test]
fn structure_is_read_as_kubectl_reads_it() {
    for tail in [
        "a: 1\na: {b: 1}\na: {c: 2}\n",
        "x: &x {a: 1, b: 1}\nz: &z {a: 2, c: 2}\nafter: {a: 0, <<: *x}\nbefore: {<<: *x, a: 0}\ntwo: {<<: *x, <<: *z}\nlist: {<<: [*x, *z]}\nquoted: {'<<': *x}\n",
        "a: [1,\n2]\nb:\n  c: {d: 1,\n e: 2}\n",
        "a: |\n  one\n\n   two\nb: >-\n  one\n  two\nc: |+\n  kept\n\nd: \"two\n  lines\"\ne: |\n  no end",
        "a: 1\n...\nb: 2\n",
        "a: 1\n--- # next\n# only a comment\n---\n---\napiVersion: v1\nkind: Other\nmetadata: {name: b}\n",
        "items:\n- {apiVersion: v1, kind: Inner, metadata: {name: b}}\n- {apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Deep, metadata: {name: c}}]}\n",
        "items:\n- {apiVersion: v1, kind: Inner, metadata: {name: b}}\n",
        "items: null\n",
        "Items: [1]\n",
        "a: &x 1\n---\nb: *x\n",
        "--- {a: 1}\n",
        "a: .inf\n",
        "~: 1\n",
        "a: {<<: 1}\n",
        "a: !!int abc\n",
        "a:\n\t- 1\n",
    ] {
        assert_agree(format!("{HEAD}{tail}").as_bytes());
    }
}

#[test]
fn files_are_decoded_as_kubectl_decodes_them() {
    let text = format!("\u{feff}{HEAD}a: |\n  é\n  b\n---\n{HEAD}").replace('\n', "\r\n");
    assert_agree(text.as_bytes());
    assert_agree(
        &text
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    assert_agree(format!("{JSON}{JSON}\n{JSON}").as_bytes());
    assert_agree(format!("{HEAD}---\n{JSON}\n").as_bytes());
    assert_agree(
        br#"{"apiVersion": "v1", "kind": "ThingList", "items": [{"metadata": {"name": "a"}}]}"#,
    );
}
