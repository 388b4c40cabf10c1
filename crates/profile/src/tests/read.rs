use proptest::prelude::*;

use super::{assert_is_current, profile};
use crate::{MAX_BYTES, Profile, Sentence};

fn fault(body: &str) -> String {
    let text = format!("version: 1\nname: p\n{body}");
    Profile::parse("p.yaml", text.as_bytes())
        .unwrap_err()
        .to_string()
}

#[test]
fn a_fault_names_its_line_and_the_next_step() {
    let edit = |edit: &str| format!("settings:\n- why: For a reason.\n  edits:\n  - {edit}");
    let rule = |rule: &str| format!("rights:\n- purpose: For a reason.\n  rules:\n  - {rule}");
    let field = |group: &str, field: &str| {
        edit(&format!(
            "setField: {{group: {group}, kind: K, field: {field}, value: 1}}"
        ))
    };
    let many = format!("[{}]", ["a"; 40].join(","));
    let cases = [
        (
            "omitt: []".into(),
            3,
            r#""omitt" is not a key; did you mean "omit"?"#,
        ),
        ("name: q".into(), 3, "duplicate"),
        ("recognize:".into(), 3, "expected keys and values"),
        ("evidence: red".into(), 3, r#"did you mean "read"?"#),
        (
            "versions: {from: '1', through: '2.0'}".into(),
            3,
            "a major and a minor number",
        ),
        (
            "clusterResources: [nodes=pass]".into(),
            3,
            "can only narrow",
        ),
        (
            "notes:\n- \"Clear \\e[2J it\"".into(),
            4,
            "control character",
        ),
        ("notes:\n- true".into(), 4, "is not a sentence"),
        (edit("setArgs: {}"), 6, r#"did you mean "setArg"?"#),
        (
            edit("setArg: {containers: [a], flag: --a=b, value: c}"),
            6,
            "is not a flag",
        ),
        (
            edit("setEnv: {containers: [a], name: A, value: b, from: c}"),
            6,
            "is not a key",
        ),
        (
            edit("setEnv: {containers: [a], name: A, value: '${scop}'}"),
            6,
            r#"mean "${scope}"?"#,
        ),
        (
            field("rbac.authorization.k8s.io", "/roleRef/name"),
            6,
            "an operator's own kinds",
        ),
        (
            field("operators.coreos.com", "/spec/install"),
            6,
            "an operator's own kinds",
        ),
        (
            field("apps", "/spec/replicas"),
            6,
            "an operator's own kinds",
        ),
        (field("acme.example", "/kind"), 6, "cannot reach"),
        (field("acme.example", "spec.size"), 6, "is not a path"),
        (
            rule("{apiGroups: [''], resource: [pods], verbs: [get]}"),
            6,
            r#"mean "resources"?"#,
        ),
        (
            rule("{apiGroups: [''], resources: [pods], verbs: [udpate]}"),
            6,
            r#"mean "update"?"#,
        ),
        (
            rule("{apiGroups: [], resources: [pods], verbs: [get]}"),
            6,
            "the core group is",
        ),
        (
            rule(&format!(
                "{{apiGroups: {many}, resources: {many}, verbs: [get]}}"
            )),
            6,
            "split it",
        ),
    ];
    let wrong = cases.iter().filter_map(|(body, line, cause)| {
        let fault = fault(body);
        let is_right = fault.starts_with(&format!("p.yaml:{line}:")) && fault.contains(cause);
        (!is_right).then_some(fault)
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_file_that_is_no_profile_is_refused_whole() {
    let fault = |bytes: &[u8]| Profile::parse("p.yaml", bytes).unwrap_err().to_string();
    assert_eq!(fault(b"# nothing\n"), "p.yaml: the profile is empty");
    assert!(fault(b"version: '1'\nname: p").contains("no quotes"));
    assert!(fault(b"name: p").contains("version"));
    assert!(
        fault(b"later: true\nversion: 2").starts_with("p.yaml:2:10: version \"2\" is not known")
    );
    assert!(fault(b"version: 1\nname: p\nnotes: [caf\xe9 au lait]").contains("not UTF-8"));
    assert!(fault(b"version: 1\nname: p\n---\nversion: 1\nname: q").contains("document"));
    assert!(fault(&vec![b' '; MAX_BYTES + 1]).contains("256 KiB"));
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let body = "notes:\n- >\n  One line,\n  and another.\n";
    let text = format!("\u{feff}version: 1\nname: p\n{body}").replace('\n', "\r\n");
    let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &wide] {
        assert_eq!(Profile::parse("p.yaml", bytes), Ok(profile(body)));
    }
    assert_eq!(profile(body).notes[0].as_str(), "One line, and another.");
}

#[test]
fn a_version_without_quotes_keeps_its_last_zero() {
    let versions = profile("versions: {from: 1.9, through: 1.20}")
        .versions
        .unwrap();
    assert_eq!(versions.to_string(), "1.9 to 1.20");
}

#[test]
fn markup_in_a_sentence_stays_text() {
    let markdown = |text: &str| text.parse::<Sentence>().unwrap().markdown();
    assert_eq!(
        markdown("Fine.\n\n**Verdict** <!-- [a](b) | `"),
        r"Fine. \*\*Verdict\*\* \<!-- \[a\](b) \| \`"
    );
    assert_eq!(markdown("- an item"), r"\- an item");
    assert_eq!(markdown("10. an item"), r"10\. an item");
}

#[test]
fn the_schema_is_current() {
    let schema = serde_json::to_string_pretty(&schemars::schema_for!(Profile)).unwrap() + "\n";
    assert_is_current("profile.schema.json", |_| schema);
}

#[test]
fn the_manuals_example_is_a_profile() {
    let page = include_str!("../../../../docs/profiles.md");
    let example = page
        .split("```yaml")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let profile = Profile::parse("widgets.yaml", example.as_bytes()).unwrap();
    assert!(profile.rights[0].optional.is_some());
}

proptest! {
    #![proptest_config(super::never_widens::seeded())]

    #[test]
    fn a_damaged_file_gives_a_profile_or_a_printable_fault(at in any::<prop::sample::Index>(), junk in "[\\x00-\\x7f\u{202e}]{0,6}") {
        let mut text = include_str!("../../builtin/cert-manager.yaml").to_owned();
        text.insert_str(at.index(text.len()), &junk);
        let shown = match Profile::parse("p\x1b.yaml", text.as_bytes()) {
            Ok(profile) => profile.rights.iter().map(|need| need.purpose.to_string()).collect(),
            Err(fault) => fault.to_string(),
        };
        prop_assert!(!shown.contains(|c: char| c.is_control() || c == '\u{202e}'), "{shown:?}");
    }
}
