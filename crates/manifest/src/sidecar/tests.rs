use serde_json::{Value, json};

use super::*;

mod fitting;

fn settings() -> Settings {
    Settings {
        image: "registry.example/corral:1".into(),
        pull_secrets: vec!["pull".into()],
        scope: ScopeSource::ConfigMap("scope".into()),
        arguments: Vec::new(),
        host_alias: false,
        account_automounts: true,
        sizing: Sizing::default(),
        known_keys: KnownKeys::new(),
    }
}

fn pod(spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec})
}

/// The injected pod spec and the warnings, having checked that a second injection changes no byte.
fn injected(mut object: Value, settings: &Settings) -> (Value, String) {
    let warnings = inject(&mut object, settings).unwrap().join("\n");
    let once = object.to_string();
    inject(&mut object, settings).unwrap();
    assert_eq!(object.to_string(), once);
    (pod_spec(&object).unwrap().clone(), warnings)
}

fn mounted_at<'a>(container: &'a Value, path: &str) -> Vec<&'a Value> {
    entries(container, "volumeMounts")
        .filter(|mount| mount["mountPath"] == path)
        .map(|mount| &mount["name"])
        .collect()
}

#[test]
fn every_workload_kind_gets_the_sidecar_before_its_own_init_containers() {
    let spec = json!({"initContainers": [{"name": "init", "env": null}], "containers": [{"name": "app"}], "volumes": null});
    let template = json!({"template": {"spec": spec}});
    for object in [
        pod(spec.clone()),
        json!({"apiVersion": "v1", "kind": "PodTemplate", "template": {"spec": spec}}),
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "spec": template}),
        json!({"apiVersion": "batch/v1", "kind": "CronJob", "spec": {"jobTemplate": {"spec": template}}}),
        json!({"apiVersion": "example.com/v1", "kind": "Rollout", "spec": template}),
    ] {
        let (pod, warnings) = injected(object.clone(), &settings());
        assert_eq!(pod["initContainers"][0]["name"], NAME);
        for client in [&pod["initContainers"][1], &pod["containers"][0]] {
            assert_eq!(mounted_at(client, ACCOUNT_DIR), [container::ACCOUNT_VOLUME]);
        }
        assert_eq!(warnings.is_empty(), object["kind"] != "Rollout");
    }
}

#[test]
fn containers_in_a_custom_resource_are_not_a_pod() {
    assert_eq!(
        pod_spec(
            &json!({"apiVersion": "example.com/v1", "kind": "Pod", "spec": {"containers": []}})
        ),
        None
    );
}

#[test]
fn a_container_keeps_its_own_token_and_gains_none() {
    let own = json!({"name": "own", "volumeMounts": [{"name": "mine", "mountPath": format!("{ACCOUNT_DIR}/")}]});
    let spec =
        json!({"automountServiceAccountToken": false, "containers": [own, {"name": "none"}]});
    let (pod, _) = injected(pod(spec), &settings());
    assert_eq!(
        mounted_at(&pod["containers"][0], container::TOKEN_DIR),
        ["mine"]
    );
    assert_eq!(pod["containers"][1], json!({"name": "none"}));
}

#[test]
fn a_pod_without_a_token_is_left_alone() {
    let spec = json!({"containers": [{"name": "app"}]});
    let (after, warnings) = injected(
        pod(spec.clone()),
        &Settings {
            account_automounts: false,
            ..settings()
        },
    );
    assert_eq!(after, spec);
    assert!(warnings.contains("no sidecar"));
}

#[test]
fn ports_that_the_pod_mentions_are_avoided() {
    let app = json!({"name": "app", "ports": [{"containerPort": 18443}], "args": ["--bind=:18444"], "env": [{"name": "P", "value": "18446"}]});
    let (pod, _) = injected(pod(json!({"containers": [app]})), &settings());
    assert_eq!(
        pod["containers"][0]["env"][1],
        json!({"name": "KUBERNETES_SERVICE_PORT", "value": "18445"})
    );
    assert_eq!(
        pod["initContainers"][0]["startupProbe"]["httpGet"]["port"],
        18447
    );
}

#[test]
fn workloads_on_the_host_network_declare_different_ports() {
    let ports = |name: &str| {
        let mut object = pod(json!({"hostNetwork": true, "containers": [{"name": "app"}]}));
        object["metadata"]["name"] = name.into();
        injected(object, &settings()).0["initContainers"][0]["ports"].clone()
    };
    assert_ne!(ports("a"), ports("b"));
}

#[test]
fn the_pods_own_api_address_moves_to_the_sidecar() {
    let env = json!([{"name": "KUBERNETES_SERVICE_HOST", "value": "api.example"}]);
    let (pod, _) = injected(
        pod(json!({"containers": [{"name": "app", "env": env}]})),
        &settings(),
    );
    assert_eq!(pod["initContainers"][0]["env"], env);
    assert!(!pod["containers"].to_string().contains("api.example"));
}

#[test]
fn a_container_that_mounts_single_token_files_is_reported() {
    let mount = json!({"name": "t", "mountPath": format!("{ACCOUNT_DIR}/token")});
    let spec = json!({"containers": [{"name": "a"}, {"name": "b", "volumeMounts": [mount]}]});
    let (_, warnings) = injected(pod(spec), &settings());
    assert!(warnings.contains("b mounts single files"), "{warnings}");
}

#[test]
fn a_server_of_its_own_is_reported_unless_the_input_shows_that_there_is_none() {
    let data = json!({"bare": "clusters: []", "far": "clusters: [{cluster: {server: 'https://far'}}]", "broken": "["});
    let volumes = json!([
        {"name": "all", "configMap": {"name": "own"}},
        {"name": "one", "configMap": {"name": "own", "items": [{"key": "bare", "path": "far"}]}},
        {"name": "absent", "configMap": {"name": "other"}},
    ]);
    let mounts = json!([
        {"name": "all", "mountPath": "/all/"},
        {"name": "all", "mountPath": "/file", "subPath": "bare"},
        {"name": "one", "mountPath": "/one"},
        {"name": "all", "mountPath": "/hidden"},
        {"name": "absent", "mountPath": "/hidden/bare", "subPath": "bare"},
    ]);
    let variable = |name, value| json!({"env": [{"name": name, "value": value}]});
    let file = |path| variable("KUBECONFIG", path);
    for (mut container, reported) in [
        (file("/all/bare"), false),
        (file("/file:/one/far"), false),
        (file(""), false),
        (
            json!({"args": ["--kubeconfig", "/file", "--master="]}),
            false,
        ),
        (file("/all/far"), true),
        (file("/all/bare:/all/far"), true),
        (file("/all/broken"), true),
        (file("/one/bare"), true),
        (file("/hidden/bare"), true),
        (file("/in/the/image"), true),
        (variable("KUBERNETES_MASTER", "/file"), true),
        (
            json!({"env": [{"name": "KUBECONFIG", "valueFrom": {}}]}),
            true,
        ),
        (json!({"command": ["app", "-kubeconfig=/all/far"]}), true),
        (json!({"args": ["--master", "https://far"]}), true),
    ] {
        let case = container.to_string();
        container["volumeMounts"] = mounts.clone();
        let workload = pod(json!({"containers": [container], "volumes": volumes}));
        let warnings = bypasses(&workload, &|name| (name == "own").then_some(&data));
        assert_eq!(warnings.len(), usize::from(reported), "{case}");
    }
}

#[test]
fn the_host_alias_joins_an_existing_one() {
    let spec = json!({"hostAliases": [{"ip": "127.0.0.1", "hostnames": ["me"]}], "containers": [{"name": "app"}]});
    let (pod, _) = injected(
        pod(spec),
        &Settings {
            host_alias: true,
            ..settings()
        },
    );
    assert_eq!(
        pod["hostAliases"],
        json!([{"ip": "127.0.0.1", "hostnames": ([&["me"], &API_HOSTS[..]].concat())}])
    );
    assert_eq!(pod["containers"][0]["env"][1]["value"], "443");
}

#[test]
fn a_refused_pod_is_unchanged() {
    for (spec, error) in [
        (
            json!({"containers": [{"name": "app"}], "volumes": "none"}),
            Error::Malformed("volumes"),
        ),
        (json!({"containers": [{"name": NAME}]}), Error::NameTaken),
        (
            json!({"containers": [{"name": "app"}], "os": {"name": "windows"}}),
            Error::Windows,
        ),
        (
            json!({"containers": [{"name": "app"}], "hostNetwork": true}),
            Error::NoAliasPort("uses the host's network"),
        ),
    ] {
        let mut object = pod(spec.clone());
        assert_eq!(
            inject(
                &mut object,
                &Settings {
                    host_alias: true,
                    ..settings()
                }
            )
            .unwrap_err(),
            error
        );
        assert_eq!(object, pod(spec));
    }
}
