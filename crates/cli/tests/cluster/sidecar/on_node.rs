//! The sidecar under a real kubelet.

use std::time::{Duration, Instant};

use corral_testkit::{Client, Node, Pod, Tunnel, eventually, objects_in};
use corral_testkit::{run, scratch_dir, scratch_file, shell_blocks};
use serde_json::{Value, json};

use super::Tenant;
use crate::tenant::BINARY;

const SIDECAR: &str = "kube-corral";
const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// A ready pod of the install's Deployment, whose app makes requests for the test.
struct App<'a> {
    pod: Pod<'a>,
    port: Tunnel,
}

impl<'a> App<'a> {
    fn of(node: &'a Node, tenant: &Tenant) -> Self {
        Self::in_pod(node.pod_matching(tenant.home(), "app=lister"))
    }

    fn in_pod(pod: Pod<'a>) -> Self {
        pod.until_ready();
        let port = pod.reach(8001);
        Self { pod, port }
    }

    /// Waits until it lists the markers of exactly the tenant's first `count` namespaces.
    #[track_caller]
    fn await_view(&self, tenant: &Tenant, count: usize) {
        let client = Client::plain(&self.port.address().to_string());
        let key = |namespace| format!("{namespace}/in-{namespace}");
        let expected: Vec<_> = tenant.namespaces[..count].iter().map(key).collect();
        self.pod.until(&format!("a list of {expected:?}"), |_| {
            let request = client.request("GET", "/api/v1/configmaps?labelSelector=marker");
            let reply = request.try_send().ok()?;
            (reply.status == 200 && objects_in(&reply.json()) == expected).then_some(())
        });
    }

    fn restarts(&self) -> [Option<u64>; 3] {
        [SIDECAR, "init", "app"].map(|name| self.pod.status_of(name)["restartCount"].as_u64())
    }
}

/// What `kubectl get` prints for the markers of the tenant's first `count` namespaces.
fn markers(tenant: &Tenant, count: usize) -> String {
    let line = |namespace| format!("configmap/in-{namespace}\n");
    tenant.namespaces[..count].iter().map(line).collect()
}

#[test]
fn a_job_ends_and_a_deployment_serves_and_each_sees_only_the_scope() {
    let node = Node::shared();
    let tenant = Tenant::on(node);
    tenant.install(2, &[]);

    let job = node.pod_matching(tenant.home(), "job-name=once");
    job.until("the sidecar to let the Job end", |pod| {
        (pod.object()["status"]["phase"] == "Succeeded").then_some(())
    });
    assert_eq!(job.log("app"), markers(&tenant, 2));
    assert_eq!(job.exit_code(SIDECAR), 0);

    let app = App::of(node, &tenant);
    assert_eq!(app.pod.log("init"), markers(&tenant, 2));
    app.await_view(&tenant, 2);
    assert_eq!(app.restarts(), [Some(0); 3]);
    let read = |file: &str| {
        app.pod
            .exec("app", &format!("cat {ACCOUNT}/{file}"))
            .success()
    };
    assert_eq!(read("namespace"), tenant.home());
    assert!(read("ca.crt").contains(node.lab.endpoint().ca.trim()));

    // Going around the sidecar gives less.
    let around = app.pod.exec("app", &list_at("kubernetes.default.svc"));
    assert!(around.stderr.contains("at the cluster scope"), "{around:?}");
}

/// A script that lists the markers at `host`, with the pod's account.
fn list_at(host: &str) -> String {
    format!(
        "cd {ACCOUNT}; kubectl get configmaps -A -l marker -o name --server https://{host} \
         --certificate-authority ca.crt --token \"$(cat token)\""
    )
}

#[test]
fn the_app_goes_on_when_its_sidecar_is_killed() {
    let node = Node::shared();
    let tenant = Tenant::on(node);
    tenant.install(2, &[]);
    let app = App::of(node, &tenant);
    app.await_view(&tenant, 2);

    app.pod.kill(SIDECAR);
    assert_eq!(app.pod.exit_code(SIDECAR), 137);
    // The app read the sidecar's CA once, at its start.
    app.await_view(&tenant, 2);
    let restarted = [Some(1), Some(0), Some(0)];
    app.pod.until("the sidecar alone to restart", |_| {
        (app.restarts() == restarted).then_some(())
    });
}

#[test]
fn with_the_host_alias_the_sidecar_answers_to_the_api_servers_name_on_port_443() {
    let node = Node::shared();
    let tenant = Tenant::on(node);
    tenant.install(2, &["--host-alias"]);
    let app = App::of(node, &tenant);
    let listed = app.pod.exec("app", &list_at("kubernetes.default.svc"));
    assert_eq!(listed.success(), markers(&tenant, 2));
}

#[test]
fn a_wider_and_a_narrower_scope_each_reach_the_running_pod_within_five_seconds() {
    let node = Node::shared();
    let tenant = Tenant::on(node);
    tenant.install(2, &[]);
    let (app, spec) = (App::of(node, &tenant), tenant.pod_spec());
    app.await_view(&tenant, 2);
    let assert_prompt = |count| {
        let applied = Instant::now();
        app.await_view(&tenant, count);
        let delay = applied.elapsed();
        println!("a scope of {count} took {delay:?}");
        assert!(delay < Duration::from_secs(5), "{count} took {delay:?}");
    };

    tenant.install(3, &[]);
    assert_prompt(3);

    // The bindings in the namespace that leaves go at once, as when a GitOps tool prunes them.
    tenant.install(2, &[]);
    let bindings = format!(
        "/apis/rbac.authorization.k8s.io/v1/namespaces/{}/rolebindings",
        tenant.namespaces[2]
    );
    node.lab.admin().delete(&bindings).ok();
    assert_prompt(2);

    assert_eq!(tenant.pod_spec(), spec);
    assert_eq!(app.restarts(), [Some(0); 3]);
}

#[test]
fn a_sidecar_that_starts_during_an_outage_waits_and_is_not_restarted() {
    const OUTAGE: Duration = Duration::from_secs(15);
    let mut node = Node::start();
    let tenant = Tenant::on(&node);
    tenant.install(2, &[]);
    // A kubelet needs the API server to set a pod up. So this pod is set up first, and one more init
    // container holds its sidecar back until the server has gone.
    let mut spec = tenant.pod_spec();
    let script =
        "while nc kubernetes.default.svc.cluster.local 443 -e true; do echo up; sleep 0.2; done";
    let gate = json!({
        "name": "gate", "image": node.toolbox(), "command": ["sh", "-c", script],
        "securityContext": spec["containers"][0]["securityContext"],
    });
    spec["initContainers"]
        .as_array_mut()
        .unwrap()
        .insert(0, gate);
    tenant.create_pod("early", &spec).ok();
    node.pod(tenant.home(), "early").until("the gate", |pod| {
        pod.log("gate").contains("up").then_some(())
    });

    node.stop_apiserver();
    let has_started = format!(
        "find /var/log/pods/{}_early_* -name {SIDECAR}",
        tenant.home()
    );
    eventually("the sidecar to start", || {
        node.shell(&has_started).chars().next()
    });
    // This is the length of the fault, and waits for nothing.
    std::thread::sleep(OUTAGE);
    node.start_apiserver();

    let app = App::in_pod(node.pod(tenant.home(), "early"));
    app.await_view(&tenant, 2);
    assert_eq!(app.restarts()[0], Some(0), "{}", app.pod.log(SIDECAR));
}

#[test]
fn a_policy_gives_the_sidecar_to_pods_that_run_as_the_account_or_copy_its_environment() {
    let node = Node::with_flags(&[
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ]);
    let (tenant, admin, out) = (Tenant::on(&node), node.lab.admin(), scratch_dir());
    let install = include_str!("install.yaml").replace("HOME", tenant.home());
    let install = scratch_file("install.yaml", install.replace("TOOLBOX", node.toolbox()));
    let mut confine = tenant.user.client.command(BINARY);
    confine.arg("confine").arg(install).arg("--out").arg(&out);
    confine.args(["-n", tenant.home(), "--image", &tenant.sidecar_image]);
    run(confine.args(["--namespaces", &tenant.namespaces[1]])).success();
    let request = std::fs::read_to_string(out.join("request.md")).unwrap();
    // The second apply must not conflict with the first.
    let commands = shell_blocks(&request, "What to apply").repeat(2);
    admin.paste(&commands, &out).success();
    admin.paste("kubectl apply -f tenant.yaml", &out).success();

    let container = |name, script: &str| {
        let context = json!({"runAsUser": 1000, "runAsNonRoot": true, "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}});
        json!({"name": name, "image": node.toolbox(), "command": ["sh", "-ec", script], "securityContext": context})
    };
    let list = "kubectl get configmaps -A -l marker -o name";
    let own = json!({"serviceAccountName": "lister", "restartPolicy": "Never",
        "initContainers": [container("init", list)], "containers": [container("app", list)]});
    let has_sidecar = |namespace: &str, spec: &Value| {
        let pod = json!({"metadata": {"name": "tried"}, "spec": spec});
        let made = admin.post(
            &format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"),
            &pod,
        );
        made.ok()["spec"]["initContainers"][0]["name"] == SIDECAR
    };
    eventually("the policy", || {
        has_sidecar(tenant.home(), &own).then_some(())
    });
    let mut copy = container("app", "kubectl auth whoami");
    let plain = json!({"restartPolicy": "Never", "containers": [copy]});
    copy["env"] = tenant.pod_spec()["containers"][0]["env"].take();
    let copier = json!({"restartPolicy": "Never", "containers": [copy]});
    assert!(!has_sidecar(tenant.home(), &plain) && !has_sidecar(&tenant.namespaces[2], &copier));

    for (name, spec) in [("own", &own), ("copier", &copier)] {
        tenant.create_pod(name, spec).ok();
    }
    let [own, copier] = ["own", "copier"].map(|name| node.pod(tenant.home(), name));
    assert_eq!([own.exit_code("app"), copier.exit_code("app")], [0, 0]);
    assert_eq!(
        [own.log("init"), own.log("app")],
        [0, 1].map(|_| markers(&tenant, 2))
    );
    assert!(
        copier
            .log("app")
            .contains(&format!("{}:default", tenant.home()))
    );
}
