//! Random profiles on random installs. The pools of names are small, so that they meet often.

use corral_api::RBAC;
use corral_manifest::{Access, Object, sidecar::service_account, yaml};
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{deployment, install};
use crate::Profile;

pub(super) fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(17),
        failure_persistence: None,
        ..ProptestConfig::with_cases(256)
    }
}

fn name() -> impl Strategy<Value = &'static str> {
    select(&["a", "b", "edit", "system:aggregate-to-view"][..])
}

fn object() -> impl Strategy<Value = Object> {
    let metadata = || {
        (name(), select(&["", "ops", "default"][..]))
            .prop_map(|(name, namespace)| json!({"name": name, "namespace": namespace}))
    };
    let roles = || select(&["Role", "ClusterRole"][..]);
    let version = || format!("{RBAC}/v1");
    let role =
        (roles(), metadata(), select(&["get", "*"][..])).prop_map(move |(kind, metadata, verb)| {
            let rule = json!({"apiGroups": [""], "resources": ["pods"], "verbs": [verb]});
            json!({"apiVersion": version(), "kind": kind, "metadata": metadata, "rules": [rule]})
        });
    let kinds = [
        ("RoleBinding", "Role"),
        ("RoleBinding", "ClusterRole"),
        ("ClusterRoleBinding", "ClusterRole"),
    ];
    let binding = (select(kinds.to_vec()), metadata(), name(), name()).prop_map(move |((kind, of), metadata, role, account)| {
        json!({
            "apiVersion": version(), "kind": kind, "metadata": metadata, "roleRef": {"kind": of, "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": "ops"}],
        })
    });
    let words = || vec(select(&["--a", "-a=1", "--b", "x", "--"][..]), 0..4);
    let workload =
        (name(), words(), words(), any::<bool>()).prop_map(|(name, command, args, custom)| {
            let container = json!({"name": name, "image": name, "command": command, "args": args});
            let mut workload = deployment(name, container).value().clone();
            if custom {
                workload["apiVersion"] = "acme.example/v1".into();
            }
            workload
        });
    let map = metadata().prop_map(
        |metadata| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}),
    );
    prop_oneof![3 => role, 3 => binding, 2 => workload, 1 => map].prop_map(Object::from)
}

fn edit() -> impl Strategy<Value = Value> {
    let flag = || select(&["--a", "-b"][..]);
    let value = || select(&["true", "cluster-admin", "${scope}"][..]);
    let target = select(vec![
        (RBAC, "RoleBinding", "/roleRef/name"),
        (
            "apps",
            "Deployment",
            "/spec/template/spec/serviceAccountName",
        ),
        (
            "acme.example",
            "Deployment",
            "/spec/template/spec/serviceAccountName",
        ),
    ]);
    prop_oneof![
        (flag(), value()).prop_map(
            |(flag, value)| json!({"setArg": {"containers": ["*"], "flag": flag, "value": value}})
        ),
        flag().prop_map(|flag| json!({"removeArg": {"containers": ["*"], "flag": flag}})),
        value().prop_map(
            |value| json!({"setEnv": {"containers": ["*"], "name": "A", "value": value}})
        ),
        value().prop_map(
            |value| json!({"setKey": {"configMaps": ["*"], "key": "rules", "value": value}})
        ),
        (target, value()).prop_map(|((group, kind, field), value)| {
            json!({"setField": {"group": group, "kind": kind, "field": field, "value": value}})
        }),
    ]
}

/// A profile that aims at a built-in kind is refused as it is read, and so is drawn again.
fn profile() -> impl Strategy<Value = Profile> {
    let kind = select(&["Role", "ClusterRole", "*Binding", "*"][..]);
    let omit = (kind, name(), prop::bool::weighted(0.3)).prop_map(|(kind, name, outside)| {
        json!({"kinds": [kind], "names": [name], "outsideScope": outside, "why": "For a reason."})
    });
    (vec(omit, 0..4), edit()).prop_filter_map("refused", |(omit, edit)| {
        let settings = json!([{"why": "For a reason.", "edits": [edit]}]);
        serde_json::from_value(
            json!({"version": 1, "name": "p", "omit": omit, "settings": settings}),
        )
        .ok()
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn nobody_gains_a_right(profile in profile(), input in vec(object(), 0..14)) {
        let output = profile.apply(input.clone(), &install()).objects;
        let [before, after] = [&input, &output].map(|objects| Access::read(objects, "ops").unwrap());
        for subject in after.subjects() {
            let (had, has) = (before.of(&subject), after.of(&subject));
            prop_assert!(had.cluster.covers_all(&has.cluster));
            prop_assert!(has.unread.is_subset(&had.unread));
            for namespace in has.namespaces.keys() {
                prop_assert!(had.within(namespace).covers_all(&has.within(namespace)));
            }
        }
        for object in &output {
            let is_origin = |old: &Object| {
                let is_rbac = object.group() == RBAC;
                old.to_string() == object.to_string()
                    && service_account(old.value()) == service_account(object.value())
                    && (!is_rbac || old.value() == object.value())
            };
            prop_assert!(input.iter().any(is_origin), "{object} is new, or was changed");
        }
    }

    #[test]
    fn applying_twice_changes_nothing_more(profile in profile(), input in vec(object(), 0..14)) {
        let once = profile.apply(input, &install());
        let twice = profile.apply(once.objects.clone(), &install());
        prop_assert_eq!(yaml::write(&twice.objects), yaml::write(&once.objects));
        prop_assert!(twice.changes.is_empty() && twice.omissions.is_empty());
    }
}
