use corral_manifest::{Object, Subject, yaml};
use serde_json::{Value, json};

use super::*;
use crate::{Applied, Misfit};

const WIDGETS: &str = "recognize: {images: [acme/widgets], crds: ['*.acme.example']}\n";

fn with_edit(edit: &str) -> Profile {
    profile(&format!(
        "{WIDGETS}settings: [{{why: For a reason., edits: [{{{edit}}}]}}]"
    ))
}

fn edit_container(edit: &str, mut fields: Value) -> Applied {
    fields["image"] = "acme/widgets".into();
    with_edit(edit).apply(vec![deployment("widgets", fields)], &install())
}

fn binding(namespace: &str, role: &str) -> Object {
    Object::from(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding",
        "metadata": {"name": "binding", "namespace": namespace},
        "roleRef": {"kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": "widgets", "namespace": "ops"}],
    }))
}

#[test]
fn an_image_is_recognised_in_any_registry() {
    let recognizes = |image| profile(WIDGETS).recognizes(&[running("a", image)]);
    for image in [
        "acme/widgets",
        "mirror:5000/quay.io/acme/widgets:1",
        "r.example/acme/widgets:1@sha256:ab",
    ] {
        assert!(recognizes(image), "{image}");
    }
    for image in [
        "widgets",
        "notacme/widgets",
        "acme/widgets-ui",
        "acme/widgets/ui",
        "",
    ] {
        assert!(!recognizes(image), "{image}");
    }
}

#[test]
fn a_renamed_image_is_recognised_only_as_the_controller_of_a_crd() {
    let input = |resource: &str| {
        let mut input = objects(&format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: widgets.acme.example}}}}
---
{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: role}},
  rules: [{{apiGroups: [acme.example], resources: ['{resource}'], verbs: [update]}}]}}"
        ));
        input.extend([
            binding("ops", "role"),
            running("widgets", "own/build"),
            running("other", "other"),
        ]);
        input
    };
    let applied = profile(WIDGETS).apply(input("widgets/status"), &install());
    assert_eq!(
        applied.accounts,
        [Subject::account("ops", "widgets")].into()
    );
    let applied = profile(WIDGETS).apply(input("*"), &install());
    assert_eq!(applied.misfits, [Misfit::NotRecognized]);
}

#[test]
fn another_operator_in_the_input_is_left_alone() {
    let input = vec![
        running("other", "other"),
        running("widgets", "acme/widgets"),
    ];
    let applied =
        with_edit("setEnv: {containers: [main], name: A, value: b}").apply(input, &install());
    assert_eq!(
        applied.accounts,
        [Subject::account("ops", "widgets")].into()
    );
    assert!(container(&applied.objects[0])["env"].is_null());
    let [change] = &applied.changes[..] else {
        panic!("{applied:?}")
    };
    assert_eq!(
        (&*change.object, &*change.edit),
        ("Deployment widgets", r#"set A to "b""#)
    );
}

#[test]
fn a_release_outside_the_range_is_named() {
    let profile = profile(&format!(
        "{WIDGETS}versions: {{from: '1.9', through: '1.20'}}"
    ));
    let misfits = |tag| {
        profile
            .apply(
                vec![running("a", &format!("acme/widgets:{tag}"))],
                &install(),
            )
            .misfits
    };
    for tag in ["1.9.0", "v1.20.7-rc.1", "latest", "v0.0.0", "2026-01-01"] {
        assert_eq!(misfits(tag), [], "{tag}");
    }
    for (tag, release) in [("v1.21.0", "1.21"), ("1.8-slim", "1.8")] {
        let words = misfits(tag)[0].to_string();
        assert!(
            words.contains(&format!("for 1.9 to 1.20, and the operator is {release}.")),
            "{words}"
        );
    }
}

#[test]
fn a_flag_is_edited_however_it_was_spelled() {
    let set = "setArg: {containers: [widgets], flag: --ns, value: '${namespace}'}";
    let off = "setArg: {containers: [widgets], flag: --ns, value: false}";
    let remove = "removeArg: {containers: [widgets], flag: --ns}";
    let remove_boolean = "removeArg: {containers: [widgets], flag: --ns, boolean: true}";
    for (edit, before, after) in [
        (set, "| --ns=a --nsx", "| --ns=ops --nsx"),
        (set, "| -ns a --v --ns=b", "| --ns=ops --v"),
        (set, "/bin --ns a | --v", "/bin --ns=ops | --v"),
        (set, "/bin |", "/bin | --ns=ops"),
        (set, "| run -- --ns=a", "| run --ns=ops -- --ns=a"),
        (set, "tini -- /bin | --ns=a", "tini -- /bin | --ns=ops"),
        (off, "| --ns run", "| --ns=false run"),
        (remove, "/bin --ns | a --v", "/bin | --v"),
        (remove, "| --ns --v", "| --v"),
        (remove_boolean, "| --ns run", "| run"),
    ] {
        let (command, args) = before.split_once('|').unwrap();
        let [command, args] = [command, args].map(|words| Vec::from_iter(words.split_whitespace()));
        let applied = edit_container(edit, json!({"command": command, "args": args}));
        let words = |key| {
            let list = container(&applied.objects[0])[key].clone();
            serde_json::from_value::<Vec<String>>(list)
                .unwrap()
                .join(" ")
        };
        assert_eq!(
            format!("{} | {}", words("command"), words("args")).trim(),
            after
        );
    }
}

#[test]
fn flags_that_are_out_of_reach_are_a_misfit() {
    let set = "setArg: {containers: [widgets], flag: --ns, value: 'a; reboot'}";
    let last = "removeArg: {containers: [widgets], flag: --ns}";
    for (edit, fields) in [
        (
            set,
            json!({"command": ["/bin/sh", "-c"], "args": ["widgets --ns=a"]}),
        ),
        (set, json!({})),
        (last, json!({"args": ["--ns=a"]})),
    ] {
        let applied = edit_container(edit, fields);
        assert_eq!(applied.changes, []);
        assert!(
            applied.misfits[0]
                .to_string()
                .contains("--ns of the container widgets")
        );
    }
}

#[test]
fn a_variable_keeps_its_place() {
    let env = json!({"env": [{"name": "A", "valueFrom": {}}, {"name": "B"}, {"name": "A", "value": "x"}]});
    let edited = |edit| container(&edit_container(edit, env.clone()).objects[0])["env"].clone();
    assert_eq!(
        edited("setEnv: {containers: [widgets], name: A, value: '${scope} $${scope}'}"),
        json!([{"name": "A", "value": "ops,team-a,team-b ${scope}"}, {"name": "B"}])
    );
    assert_eq!(
        edited("removeEnv: {containers: [widgets], name: A}"),
        json!([{"name": "B"}])
    );
}

#[test]
fn an_open_scope_is_never_written_as_a_list() {
    let open = Placeholders {
        open: true,
        ..install()
    };
    let profile = with_edit("setEnv: {containers: [widgets], name: A, value: '${scope}'}");
    let applied = profile.apply(vec![running("a", "acme/widgets")], &open);
    assert_eq!(applied.changes, []);
    assert!(matches!(
        applied.misfits[..],
        [Misfit::NeedsNamedScope { .. }]
    ));
}

#[test]
fn a_setting_fits_if_one_of_its_edits_does() {
    let profile = profile(
        "settings:
- why: For a reason.
  edits:
  - setKey: {configMaps: ['*-settings'], key: crds, value: \"no\\n---\\nkind: Role\"}
  - setField: {group: acme.example, kind: Settings, field: /spec/crds, value: false}",
    );
    let apply = |text: &str| profile.apply(objects(text), &install());

    let applied = apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: a-settings}}");
    let written = objects(&yaml::write(&applied.objects));
    assert_eq!(
        (written.len(), written[0].text_at("/data/crds")),
        (1, "no\n---\nkind: Role")
    );
    assert_eq!(applied.misfits, []);

    let applied = apply(
        "{apiVersion: acme.example/v1, kind: Settings, metadata: {name: a}, spec: {crds: true}}",
    );
    assert_eq!(applied.objects[0].value()["spec"], json!({"crds": false}));
    assert_eq!(applied.misfits, []);

    for text in [
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a-settings, namespace: kube-system}}",
        "{apiVersion: acme.example/v1, kind: Settings, metadata: {name: a}}",
        "{apiVersion: acme.example/v1, kind: Settings, metadata: {name: a}, spec: {crds: [a]}}",
    ] {
        let applied = apply(text);
        assert!(
            matches!(applied.misfits[..], [Misfit::NothingToEdit { .. }]),
            "{text}"
        );
        assert_eq!(yaml::write(&applied.objects), yaml::write(&objects(text)));
    }
}

#[test]
fn an_omitted_role_takes_its_bindings_along() {
    let profile = profile("omit: [{kinds: [ClusterRole], names: ['*-hook'], why: For a reason.}]");
    let mut input = objects(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a-hook}}",
    );
    input.extend([binding("ops", "a-hook"), binding("team-a", "view")]);
    let applied = profile.apply(input, &install());
    assert_eq!(names(&applied.objects), ["RoleBinding team-a/binding"]);
    let omitted: Vec<_> = applied.omissions.iter().map(|it| &it.object).collect();
    assert_eq!(omitted, ["ClusterRole a-hook", "RoleBinding ops/binding"]);
}

#[test]
fn a_role_that_narrows_a_built_in_one_stays() {
    let profile = profile("omit: [{kinds: [ClusterRole], names: ['*'], why: For a reason.}]");
    let input = objects(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: 'system:aggregate-to-view'}}",
    );
    assert_eq!(profile.apply(input, &install()).omissions, []);
}

#[test]
fn outside_scope_spares_what_is_inside() {
    let profile =
        profile("omit: [{kinds: ['*'], names: ['*'], outsideScope: true, why: For a reason.}]");
    let input = ["ops", "team-a", "", "default"].map(|namespace| binding(namespace, "view"));
    let applied = profile.apply(input.to_vec(), &install());
    assert_eq!(names(&applied.objects), names(&input[..3]));
}

#[test]
fn roles_that_are_bound_only_at_home_are_reported() {
    let profile = profile(&format!(
        "{WIDGETS}rolesPerNamespace:
  roles: [work]
  advice: Set watchAll to true."
    ));
    let input = vec![
        running("widgets", "acme/widgets"),
        binding("ops", "work"),
        binding("ops", "lead"),
    ];

    let applied = profile.apply(input.clone(), &install());
    assert!(matches!(
        applied.misfits[..],
        [Misfit::OwnNamespaceOnly { .. }]
    ));

    let chart_binds = [input.clone(), vec![binding("team-a", "work")]].concat();
    for applied in [
        profile.apply(chart_binds, &install()),
        profile.apply(input, &Placeholders::named("ops", ["ops"])),
    ] {
        assert_eq!(applied.misfits, []);
    }
}

#[test]
fn patterns_are_resolved_against_the_input() {
    let profile = profile("bindsRoles: ['*-pod', absent]\nsidecarFor: [acme/widgets]");
    let mut input = objects(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a-pod}}",
    );
    input.extend([
        running("widgets", "acme/widgets"),
        running("other", "other"),
    ]);
    let applied = profile.apply(input, &install());
    assert_eq!(applied.bound_roles, ["a-pod".into()].into());
    assert_eq!(applied.sidecar_for, ["Deployment/widgets".into()].into());
}

#[test]
fn the_account_of_the_pods_that_it_makes_is_the_operators() {
    let profile = profile(
        "extraContainers:
- {group: acme.example, kind: Agent, clients: [agent], containers: /spec/a, initContainers: /spec/b,
   volumes: /spec/c, serviceAccount: /spec/account, why: For a reason.}",
    );
    let resource = |kind: &str, account: &str| {
        Object::from(
            json!({"apiVersion": "acme.example/v1", "kind": kind, "spec": {"account": account}}),
        )
    };
    let input = vec![
        resource("Agent", "agent"),
        resource("Agent", ""),
        resource("Other", "other"),
    ];
    assert_eq!(
        profile.apply(input, &install()).accounts,
        [Subject::account("ops", "agent")].into()
    );
}
