//! Injection changes nothing else about the pod.

use serde_json::{Value, json};

use super::{injected, pod, settings};
use crate::sidecar::{Settings, Sizing};

fn sidecar_of(spec: Value, settings: &Settings) -> Value {
    injected(pod(spec), settings).0["initContainers"][0].take()
}

fn sized(resources: Value, sizing: Sizing) -> (Value, String) {
    let spec = json!({"containers": [{"name": "app", "resources": resources}]});
    let (mut pod, warnings) = injected(
        pod(spec),
        &Settings {
            sizing,
            ..settings()
        },
    );
    (pod["initContainers"][0]["resources"].take(), warnings)
}

fn under(policy: Value) -> Sizing {
    Sizing {
        policies: vec![policy],
        ..Sizing::default()
    }
}

fn burstable() -> Value {
    json!({"requests": {"cpu": "100m"}, "limits": {"cpu": 1, "memory": "1Gi"}})
}

#[test]
fn the_qos_class_stays() {
    let of = |resources| sized(resources, Sizing::default()).0;
    assert_eq!(of(json!({})), Value::Null);
    let guaranteed =
        of(json!({"requests": {"cpu": "1000m"}, "limits": {"cpu": 1, "memory": "1Gi"}}));
    assert_eq!(
        guaranteed["requests"],
        json!({"cpu": "100m", "memory": "256Mi"})
    );
    assert_eq!(guaranteed["requests"], guaranteed["limits"]);
    let expected =
        json!({"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "512Mi"}});
    assert_eq!(of(json!({"limits": {"memory": "1Gi"}})), expected);
    let shared = json!({"resources": burstable(), "containers": [{"name": "app", "resources": burstable()}]});
    assert_eq!(sidecar_of(shared, &settings())["resources"], Value::Null);
}

#[test]
fn it_fits_a_limit_range_and_a_quota_or_says_that_it_cannot() {
    let range = json!({"spec": {"limits": [{
        "type": "Container", "min": {"cpu": "50m"}, "max": {"memory": "128Mi"}, "maxLimitRequestRatio": {"memory": 2},
    }]}});
    let expected = json!({"requests": {"cpu": "50m", "memory": "32Mi"}, "limits": {"cpu": "500m", "memory": "64Mi"}});
    assert_eq!(sized(burstable(), under(range)), (expected, String::new()));

    let quota = |used| {
        under(
            json!({"spec": {"hard": {"limits.memory": "2Gi"}}, "status": {"used": {"limits.memory": used}}}),
        )
    };
    let limit = |(resources, warnings): (Value, String)| {
        (
            resources["limits"]["memory"].clone(),
            warnings.contains("no room"),
        )
    };
    assert_eq!(
        limit(sized(burstable(), quota("0"))),
        (json!("512Mi"), false)
    );
    assert_eq!(
        limit(sized(burstable(), quota("900Mi"))),
        (json!("64Mi"), false)
    );
    assert_eq!(
        limit(sized(burstable(), quota("2Gi"))),
        (json!("64Mi"), true)
    );
}

#[test]
fn flags_take_the_place_of_our_own_amounts() {
    let sizing = Sizing {
        requests: "memory=1Gi".parse().unwrap(),
        limits: "cpu=5m".parse().unwrap(),
        ..Sizing::default()
    };
    let both = json!({"cpu": "5m", "memory": "1Gi"});
    assert_eq!(
        sized(burstable(), sizing).0,
        json!({"requests": both, "limits": both})
    );
}

#[test]
fn it_has_the_user_that_all_containers_share_and_no_profile_that_they_lack() {
    let of = |pod: Value, a: Value, b: Value| {
        let containers =
            json!([{"name": "a", "securityContext": a}, {"name": "b", "securityContext": b}]);
        let sidecar = sidecar_of(
            json!({"securityContext": pod, "containers": containers}),
            &settings(),
        );
        json!(
            ["runAsUser", "runAsNonRoot", "seccompProfile"]
                .map(|field| &sidecar["securityContext"][field])
        )
    };
    let (user, none) = (|id| json!({"runAsUser": id}), || json!({}));
    assert_eq!(of(none(), none(), none()), json!([null, true, null]));
    assert_eq!(of(user(7), user(7), none()), json!([7, true, null]));
    assert_eq!(of(none(), user(7), user(8)), json!([null, true, null]));
    assert_eq!(of(user(0), none(), none()), json!([0, null, null]));
    assert_eq!(of(user(0), user(7), none()), json!([65_532, true, null]));
    let profile = json!({"seccompProfile": {"type": "RuntimeDefault"}});
    assert_eq!(of(none(), profile.clone(), none())[2], Value::Null);
    assert_eq!(
        of(none(), profile.clone(), profile.clone())[2],
        profile["seccompProfile"]
    );
}

#[test]
fn an_address_keeps_what_it_refers_to_and_what_may_import_it() {
    let env = json!([
        {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}},
        {"name": "PASSWORD", "value": "secret"},
        {"name": "KUBERNETES_SERVICE_HOST", "value": "$(NODE)"},
    ]);
    let sources = json!([{"configMapRef": {"name": "unknown"}}, {"secretRef": {"name": "database"}}, {"prefix": "DB_", "secretRef": {"name": "other"}}]);
    let mut settings = settings();
    (settings.known_keys).insert(("secretRef", "database".into()), ["PASSWORD".into()].into());
    let sidecar = sidecar_of(
        json!({"containers": [{"name": "app", "env": env, "envFrom": sources}]}),
        &settings,
    );
    assert_eq!(
        sidecar["env"],
        json!([env[0], env[2], {"name": "KUBECONFIG", "value": ""}])
    );
    assert_eq!(
        sidecar["envFrom"],
        json!([{"configMapRef": {"name": "unknown", "optional": true}}])
    );
}

#[test]
fn a_container_with_a_proxy_reaches_the_sidecar_directly() {
    let proxy = json!({"name": "HTTPS_PROXY", "value": "http://proxy"});
    let of = |own: Value| {
        let spec = json!({"containers": [{"name": "app", "env": [proxy, own]}]});
        let (pod, _) = injected(pod(spec), &settings());
        let env = pod["containers"][0]["env"].as_array().unwrap();
        Vec::from_iter(
            env[4..]
                .iter()
                .map(|one| format!("{}={}", one["name"], one["value"]).replace('"', "")),
        )
    };
    assert_eq!(
        of(json!({"name": "no_proxy", "value": ".svc"})),
        ["no_proxy=.svc,127.0.0.1"]
    );
    assert_eq!(
        of(json!({"name": "A", "value": "b"})),
        ["A=b", "NO_PROXY=127.0.0.1", "no_proxy=127.0.0.1"]
    );
    assert_eq!(
        of(json!({"name": "NO_PROXY", "valueFrom": {}})),
        [
            "KUBE_CORRAL_NO_PROXY=null",
            "NO_PROXY=$(KUBE_CORRAL_NO_PROXY),127.0.0.1"
        ]
    );
}

#[test]
fn the_other_files_of_an_account_volume_are_linked_and_its_mount_comes_first() {
    let sources = json!([{"serviceAccountToken": {"path": "token"}}, {"configMap": {"items": [{"path": "service-ca.crt"}]}}]);
    let mount = json!({"name": "mine", "mountPath": crate::sidecar::ACCOUNT_DIR});
    let spec = json!({
        "containers": [{"name": "app", "volumeMounts": [mount]}],
        "volumes": [{"name": "mine", "projected": {"sources": sources}}],
    });
    let (pod, _) = injected(pod(spec), &settings());
    let arguments = pod["initContainers"][0]["args"].to_string();
    assert!(
        arguments.contains("--service-account-link=service-ca.crt"),
        "{arguments}"
    );
    let mut mounts = pod["containers"][0]["volumeMounts"]
        .as_array()
        .unwrap()
        .iter();
    let first = mounts.find(|mount| mount["mountPath"].to_string().contains("serviceaccount"));
    assert_eq!(first.unwrap()["name"], "mine");
}

#[test]
fn the_defaults_of_a_limit_range_count_as_the_pods_own() {
    let amounts = json!({"cpu": "500m", "memory": "512Mi"});
    let range = || under(json!({"spec": {"limits": [{"type": "Container", "default": amounts}]}}));
    for resources in [json!({"requests": amounts}), json!({})] {
        let (sidecar, _) = sized(resources, range());
        assert_eq!(sidecar["limits"], json!({"cpu": "100m", "memory": "256Mi"}));
        assert_eq!(sidecar["requests"], sidecar["limits"]);
    }
    let limits = json!({"cpu": "200m", "memory": "128Mi"});
    let shared = json!({"resources": {"limits": limits}, "containers": [{"name": "app"}]});
    let sidecar = sidecar_of(
        shared,
        &Settings {
            sizing: range(),
            ..settings()
        },
    );
    assert_eq!(sidecar["resources"]["limits"], limits);
}

#[test]
fn one_flag_keeps_a_pod_guaranteed_and_is_checked_against_the_range() {
    let sizing = Sizing {
        limits: "memory=1Gi".parse().unwrap(),
        ..under(json!({"spec": {"limits": [{"type": "Container", "max": {"memory": "512Mi"}}]}}))
    };
    let (sidecar, warnings) = sized(json!({"limits": {"cpu": 1, "memory": "64Mi"}}), sizing);
    assert_eq!(sidecar["requests"], sidecar["limits"]);
    assert!(warnings.contains("memory=1Gi"), "{warnings}");
}

#[test]
fn other_workloads_and_init_containers_take_room_too() {
    let taking = |name, memory| json!({"name": name, "resources": {"limits": {"memory": memory}}});
    let spec = json!({"initContainers": [taking("init", "900Mi")], "containers": [taking("app", "256Mi")]});
    let quota = Sizing {
        neighbours: vec![pod(spec.clone())],
        ..under(json!({"spec": {"hard": {"limits.memory": "2Gi"}}}))
    };
    let range = under(json!({"spec": {"limits": [{"type": "Pod", "max": {"memory": "1Gi"}}]}}));
    for sizing in [quota, range] {
        let sidecar = sidecar_of(
            spec.clone(),
            &Settings {
                sizing,
                ..settings()
            },
        );
        assert_eq!(sidecar["resources"]["limits"]["memory"], "64Mi");
    }
}

#[test]
fn the_sidecar_is_never_pointed_at_its_own_alias_or_at_a_hosts_path() {
    let env = json!([{"name": "KUBERNETES_SERVICE_HOST", "value": "kubernetes.default.svc"}]);
    let mounts = json!([{"name": "mine", "mountPath": crate::sidecar::ACCOUNT_DIR}]);
    let spec = json!({
        "containers": [{"name": "app", "env": env, "volumeMounts": mounts}],
        "volumes": [{"name": "mine", "hostPath": {"path": "/etc/account"}}],
    });
    let sidecar = sidecar_of(
        spec,
        &Settings {
            host_alias: true,
            ..settings()
        },
    );
    assert_eq!(sidecar["env"], Value::Null);
    assert_eq!(
        sidecar["args"]
            .to_string()
            .matches("--service-account-link")
            .count(),
        1
    );
}
