//! The options as data: their layers, and the combinations that they refuse.

use corral_confine::{Options, Rules};
use serde_json::{Value, json};

use crate::install::*;

fn layered(layers: &[Value]) -> Options {
    let overlay = |options: Options, layer| options.overlay(layer).unwrap();
    layers.iter().fold(Options::default(), overlay)
}

#[test]
fn a_later_layer_replaces_only_what_it_states() {
    let profile = json!({"strict": true, "resources": ["pods", "secrets"], "image": "a", "clusterRole": "view"});
    let saved =
        json!({"namespace": "ops", "resources": ["secrets"], "strict": false, "clusterRole": null});
    let flags = Options {
        image: Some("b".into()),
        ..Options::default()
    };
    assert_eq!(
        layered(&[profile, saved, flags.to_layer()]).to_layer(),
        json!({"namespace": "ops", "image": "b", "resources": ["secrets"]})
    );
}

#[test]
fn saved_options_give_the_same_output() {
    let mut options = layered(&[json!({
        "namespace": "ops", "namespaces": ["team-*"], "skipNamespaces": ["team-x"],
        "namespaceSelector": "tier in (a, b)", "image": "corral", "delegateTo": "user:ada",
        "clusterResources": ["nodes=names:one"], "skipResources": ["apps/*"],
    })]);
    let rules = format!("[{PODS}, {NODES}]");
    options.rules = Some(Rules::read("rules.yaml", rules.as_bytes()).unwrap());
    let saved: Options = serde_json::from_str(&json!(options).to_string()).unwrap();
    let files = |options| {
        let confined = try_run(&operator(&[EVERYTHING]), options).unwrap();
        let texts = confined.phases.files().map(|file| file.text);
        String::from_iter(texts) + &confined.request()
    };
    assert!(files(&options).contains("tier in (a, b)"));
    assert_eq!(files(&saved), files(&options));
}

#[test]
fn a_malformed_layer_is_refused() {
    for (layer, expected) in [
        (json!({"stricter": true}), "unknown field `stricter`"),
        (json!({"delegateTo": "ada"}), "user:NAME"),
        (json!({"namespaceSelector": ""}), "the selector is empty"),
        (json!(["strict"]), "expected a map"),
    ] {
        let error = options().overlay(&layer).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn options_that_conflict_are_refused_whichever_layers_they_come_from() {
    let no_objects = (json!({"noClusterObjects": true}), "--no-cluster-objects");
    let aggregate = (json!({"aggregate": true}), "--aggregate");
    let wide = (json!({"clusterWide": true}), "--cluster-wide");
    let role = (json!({"clusterRole": "view"}), "--cluster-role");
    let delegate = (json!({"delegateTo": "user:a"}), "--delegate-to");
    let custom = (
        json!({"customResourcesTo": "user:a"}),
        "--custom-resources-to",
    );
    let keep = (json!({"keepCluster": ["nodes"]}), "--keep-cluster");
    let strict = (json!({"strict": true}), "--strict");
    for ((first, flag), others) in [
        (&no_objects, vec![&delegate, &custom, &keep]),
        (&aggregate, vec![&role, &no_objects]),
        (&wide, vec![&role, &no_objects, &delegate, &keep, &strict]),
    ] {
        for (second, other) in others {
            let options = layered(&[json!({"namespace": "ops"}), first.clone(), second.clone()]);
            let error = try_run(&operator(&[PODS]), &options).unwrap_err();
            let expected = format!("{flag} cannot be used with {other}");
            assert!(error.to_string().starts_with(&expected), "{error}");
        }
    }
}

#[test]
fn options_that_are_incomplete_or_malformed_are_refused() {
    for (layer, expected) in [
        (json!({"namespace": ""}), "\"\" is not valid"),
        (json!({"namespace": " ops"}), "write it as \"ops\""),
        (json!({"namespace": "a*"}), "not a glob"),
        (json!({"clusterRole": "a/b"}), "the role's bare name"),
        (json!({"image": "a b"}), "REGISTRY/NAME:TAG"),
        (json!({"rulesFor": "app"}), "needs --rules"),
        (json!({"clusterWide": true}), "changes nothing by itself"),
        (
            json!({"clusterWide": true, "aggregate": true}),
            "takes no scope",
        ),
        (json!({"grantNamespace": "admins"}), "needs no grant"),
    ] {
        let error = options().overlay(&layer).unwrap().validate().unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}
