use std::path::Path;

use clap::Parser;

use super::*;

const CONFIG: &str = "\
version: 1
namespaces: [a, 'team-*', 123]
skipNamespaces: [team-x]
namespaceSelector: tier=web
resources: [pods, apps/*]
skipResources: [daemonsets]
onForbidden: fail
clusterResources:
  nodes: empty
  crds: derive
  ingressclasses: names:a,b
";
const FLAGS: &str = "--namespaces a,team-* --namespaces 123 --skip-namespaces team-x \
    --namespace-selector tier=web --resources pods,apps/* --skip-resources daemonsets \
    --on-forbidden fail --cluster-resource nodes=empty --cluster-resource crds=derive \
    --cluster-resource ingressclasses=names:a,b";

#[derive(Parser)]
#[command(no_binary_name = true)]
struct Flags {
    #[command(flatten)]
    scope: ScopeArgs,
}

fn flags(line: &str) -> Scope {
    Flags::parse_from(line.split_whitespace())
        .scope
        .load()
        .unwrap()
}

fn configured(bytes: impl AsRef<[u8]>) -> Result<Policy> {
    Ok(config::parse(Path::new("c.yaml"), bytes.as_ref())?.policy)
}

#[test]
fn the_file_says_what_the_flags_say_however_it_is_saved() {
    let windows = format!("\u{feff}{}", CONFIG.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [CONFIG.into(), windows.into_bytes(), utf16] {
        assert_eq!(configured(bytes).unwrap(), flags(FLAGS).policy);
    }
    let listed = configured("clusterResources: [nodes=empty]").unwrap();
    assert_eq!(listed, flags("--cluster-resource nodes=empty").policy);
}

#[test]
fn a_flag_replaces_its_key_and_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("c.yaml");
    std::fs::write(&path, format!("{CONFIG}namespacesFile: ns.txt")).unwrap();
    let line = [
        "--config",
        path.to_str().unwrap(),
        "--namespaces=z",
        "--on-forbidden=skip",
    ];
    let scope = Flags::parse_from(line).scope.load().unwrap();
    let expected = Policy {
        namespaces: vec!["z".parse().unwrap()],
        on_forbidden: OnForbidden::Skip,
        ..flags(FLAGS).policy
    };
    assert_eq!(scope.policy, expected);
    assert_eq!(scope.namespaces_file, Some(folder.path().join("ns.txt")));
}

#[test]
fn only_a_skip_or_a_selector_alone_starts_from_every_namespace() {
    for (line, expected) in [
        ("", "own"),
        ("--skip-namespaces a", "*"),
        ("--namespace-selector a", "*"),
        ("--skip-namespaces a --namespaces b", "b"),
        ("--skip-namespaces a --namespaces-file f", ""),
    ] {
        let policy = flags(line).or_namespace("own").unwrap().policy;
        let found: String = policy.namespaces.iter().map(ToString::to_string).collect();
        assert_eq!(found, expected, "{line}");
    }
}

#[test]
fn an_unset_shell_variable_does_not_widen_the_scope() {
    for flag in [
        "--namespaces",
        "--namespace-selector",
        "--resources",
        "--namespaces-file",
    ] {
        assert!(Flags::try_parse_from([flag, ""]).is_err(), "{flag}");
    }
}

#[test]
fn a_selector_may_be_written_as_in_a_manifest() {
    let policy = configured(
        "namespaceSelector:
          matchLabels: {a: b, managed: true}
          matchExpressions:
          - {key: c, operator: NotIn, values: [d, e]}
          - {key: f, operator: DoesNotExist}",
    );
    let selector = policy.unwrap().namespace_selector.unwrap();
    assert_eq!(selector.to_string(), "a=b,managed=true,c notin (d,e),!f");
}

#[test]
fn each_fault_has_its_position_and_cause() {
    for (text, position, cause) in [
        (
            "version: 1\nnamespcaes: [a]",
            ":2:1: ",
            "did you mean \"namespaces\"",
        ),
        (
            "skip-namespaces: [a]",
            ":1:1: ",
            "did you mean \"skipNamespaces\"",
        ),
        ("colour: red", ":1:1: ", "the keys are version, namespaces"),
        ("future: 1\nversion: 2", ":2:10: ", "\"2\" is not known"),
        ("namespaces:\n- a\n- B", ":3:3: ", "not a namespace name"),
        ("namespaces: []", ":1:13: ", "namespaces is empty"),
        ("namespaces: a", ":1:13: ", "expected a list"),
        ("namespaces:\nskipNamespaces: [a]", ":1:", "expected a list"),
        ("namespaceSelector:", ":1:", "a selector such as"),
        ("a b", ":1:1: ", "expected keys and values"),
        ("namespaces: [a]\nnamespaces: [b]", ":2:1: ", "duplicate"),
        ("onForbidden: fial", ":1:14: ", "did you mean \"fail\""),
        (
            "clusterResources:\n  nodes: emtpy",
            ":2:10: ",
            "did you mean \"empty\"",
        ),
        (
            "clusterResources:\n  nodes: derive",
            ":2:3: ",
            "only customresourcedefinitions",
        ),
        (
            "namespaceSelector:\n  matchLables: {}",
            ":2:3: ",
            "did you mean \"matchLabels\"",
        ),
        ("namespaceSelector: {}", ":1:20: ", "the selector is empty"),
        (
            "namespaceSelector: {matchLabels: {a: 'b,c'}}",
            ":1:20: ",
            "not a label's key or value",
        ),
        ("# nothing\n", " ", "is empty"),
    ] {
        let message = configured(text).unwrap_err().to_string();
        assert!(
            message.contains(&format!("c.yaml{position}")) && message.contains(cause),
            "{text}: {message}"
        );
    }
}

#[test]
fn the_committed_schema_is_current() {
    crate::document::assert_schema_is_current::<config::Config>("config.schema.json");
}
