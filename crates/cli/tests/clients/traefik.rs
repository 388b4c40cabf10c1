//! Traefik's Ingress provider, which also reads Nodes and IngressClasses.

use corral_testkit::{Client, Lab, Process, Tool, free_port, tool};
use serde_json::{Value, json};

use crate::stage::Stage;

/// An Ingress in every namespace, with the host `NAMESPACE.NAME`. Nothing is behind it.
fn publish(stage: &Stage, name: &str) {
    for namespace in stage.everywhere() {
        let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
        let ingress = json!({"metadata": {"name": name}, "spec": {"rules": [{
            "host": format!("{namespace}.{name}"),
            "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]},
        }]}});
        let path = format!("/apis/networking.k8s.io/v1/namespaces/{namespace}/ingresses");
        stage.lab.admin().post(&path, &ingress).ok();
    }
}

/// `NAMESPACE/NAME` of each host that has a working router.
fn routed(api: &Client) -> Vec<String> {
    let reply = api
        .request("GET", "/api/http/routers?status=enabled")
        .try_send()
        .ok();
    let routers = reply
        .filter(|reply| reply.status == 200)
        .map(|reply| reply.json());
    let host = |router: &Value| {
        let rule = router["rule"].as_str()?.strip_prefix("Host(")?;
        Some(rule.split(['`', '"']).nth(1)?.replace('.', "/"))
    };
    routers
        .iter()
        .filter_map(Value::as_array)
        .flatten()
        .filter_map(host)
        .collect()
}

#[test]
fn traefik_routes_the_scopes_ingresses() {
    let traefik = tool(Tool::Traefik);
    let stage = Stage::with_role(&Lab::shared().reader_role(&[
        "services",
        "secrets",
        "configmaps",
        "endpointslices.discovery.k8s.io",
        "ingresses.networking.k8s.io",
    ]));
    let service = json!({"metadata": {"name": "web"}, "spec": {"ports": [{"port": 80}]}});
    stage.create("/api/v1", "services", &service);
    publish(&stage, "old");
    let [web, api] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let flags = [
        "--cluster-resource=nodes=empty",
        "--cluster-resource=ingressclasses.networking.k8s.io=empty",
    ];
    let mut process = Process::spawn(stage.run(&flags, traefik).args([
        "--global.checkNewVersion=false",
        "--global.sendAnonymousUsage=false",
        &format!("--entryPoints.web.address={web}"),
        &format!("--entryPoints.traefik.address={api}"),
        "--api.insecure",
        "--providers.kubernetesIngress.allowEmptyServices",
    ]));
    let api = Client::plain(&api);
    stage.sees(&mut process, &["old"], |_| routed(&api));
    publish(&stage, "new");
    stage.sees(&mut process, &["old", "new"], |_| routed(&api));
}
