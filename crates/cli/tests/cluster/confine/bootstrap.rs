//! An install whose webhook fails closed comes up in the printed order. No webhook server runs
//! here, which is the state that such an install starts in.

use corral_testkit::{Lab, Process, Tool, eventually, eventually_eq, tool};
use serde_json::{Value, json};

use super::tenant::Tenant;

const CHART: &str = include_str!("../../fixtures/confine/webhook-on-deployments.yaml");

/// Installs `chart`, and has the tenant apply only once the webhook is in force.
fn install(chart: &str) -> Tenant {
    let mut tenant = Tenant::new();
    tenant.chart = chart
        .replace("namespace: ops", &format!("namespace: {}", tenant.home))
        .replace(
            "{name: op}\nwebhooks",
            &format!("{{name: {}}}\nwebhooks", tenant.home),
        );
    tenant.confine(&[]).success();
    tenant.paste("What to apply").success();
    for namespace in [&tenant.home, &tenant.team] {
        let other = [
            "create",
            "deployment",
            "other",
            "--image=x",
            "--dry-run=server",
            "-n",
            namespace,
        ];
        let checked = || {
            Lab::shared()
                .admin()
                .kubectl(&other)
                .stderr
                .contains("failed calling webhook")
        };
        eventually_eq("the webhook gets other Deployments", checked, true);
    }
    tenant
        .user
        .client
        .paste("kubectl apply -f tenant.yaml", &tenant.out)
        .success();
    tenant
}

#[test]
fn a_webhook_on_deployments_lets_its_own_deployment_in_and_no_other() {
    let tenant = install(CHART);
    let namesake = [
        "create",
        "deployment",
        "op",
        "--image=x",
        "-n",
        &tenant.team,
    ];
    assert!(
        Lab::shared()
            .admin()
            .kubectl(&namesake)
            .stderr
            .contains("failed calling webhook")
    );
}

#[test]
fn a_webhook_on_everything_lets_the_controllers_start_its_server() {
    let admin = Lab::shared().admin();
    let service = "---\napiVersion: v1\nkind: Service\nmetadata: {name: op}\nspec: {selector: {a: b}, ports: [{port: 443}]}\n";
    for kind in ["Validating", "Mutating"] {
        let everything = CHART
            .replace("[apps]", "['*']")
            .replace("[CREATE]", "['*']")
            .replace("[deployments]", "['*/*'], scope: Namespaced")
            .replace("Validating", kind);
        let tenant = install(&(everything + service));
        let (home, apps) = (
            &tenant.home,
            format!("/apis/apps/v1/namespaces/{}", tenant.home),
        );
        let pods = format!("/api/v1/namespaces/{home}/pods");
        // The controllers would act on other tests' workloads too, so they see only this namespace.
        let mut controllers = admin.command(crate::tenant::BINARY);
        controllers
            .args(["run", "--namespaces", home, "--"])
            .arg(tool(Tool::KubeControllerManager));
        controllers.args([
            "--kubeconfig={kubeconfig}",
            "--controllers=deployment,replicaset,endpointslice",
            "--leader-elect=false",
            "--secure-port=0",
        ]);
        let _controllers = Process::spawn(&controllers);
        let first =
            |path: &str| Some(admin.get(path).ok()["items"][0].clone()).filter(Value::is_object);
        let pod = eventually("the server's pod", || first(&pods));
        eventually("its EndpointSlice", || {
            first(&format!(
                "/apis/discovery.k8s.io/v1/namespaces/{home}/endpointslices"
            ))
        });
        let name = pod["metadata"]["name"].as_str().unwrap();
        let binding = json!({"metadata": {"name": name}, "target": {"name": "node"}});
        admin.post(&format!("{pods}/{name}/binding"), &binding).ok();
        admin
            .patch(
                &format!("{pods}/{name}/status"),
                &json!({"status": {"phase": "Running"}}),
            )
            .ok();
        // A server that cannot start can still be mended.
        admin
            .patch(
                &format!("{apps}/deployments/op"),
                &json!({"spec": {"minReadySeconds": 1}}),
            )
            .ok();

        let spec = json!({"serviceAccountName": "op", "containers": [{"name": "a", "image": "a"}]});
        for metadata in [
            json!({"generateName": "op-worker-"}),
            json!({"name": "other", "labels": {"a": "b"}}),
        ] {
            let reply = admin.post(&pods, &json!({"metadata": metadata, "spec": spec}));
            assert!(
                reply.text().contains("failed calling webhook"),
                "{}",
                reply.text()
            );
        }
    }
}
