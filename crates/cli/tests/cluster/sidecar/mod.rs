//! A confined pod, admitted by the real server and then acted out.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use corral_testkit::{
    Client, Credential, Lab, Pod, Process, Tool, User, eventually_eq, free_port, objects_in, run,
    scratch_file, tool,
};
use serde_json::{Value, json};

use crate::tenant::BINARY;

/// A tenant with three namespaces, each holding a ConfigMap. The first enforces `restricted`.
struct Tenant {
    user: User,
    namespaces: [String; 3],
    app_port: u16,
}

impl Tenant {
    fn new() -> Self {
        let lab = Lab::shared();
        let (user, namespaces) = (lab.user(), [(); 3].map(|()| lab.namespace("pod")));
        for namespace in &namespaces {
            lab.grant(&user, namespace, "admin");
            let marker =
                json!({"metadata": {"name": format!("in-{namespace}"), "labels": {"marker": ""}}});
            lab.admin()
                .post(
                    &format!("/api/v1/namespaces/{namespace}/configmaps"),
                    &marker,
                )
                .ok();
        }
        let restricted =
            json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
        lab.admin()
            .patch(
                &format!("/api/v1/namespaces/{}", namespaces[0]),
                &restricted,
            )
            .ok();
        Self {
            user,
            namespaces,
            app_port: free_port(),
        }
    }

    /// Confines the install to her first `count` namespaces, applies it, and returns the stored Pod.
    fn install(&self, count: usize, flags: &[&str]) -> Value {
        let home = &self.namespaces[0];
        let install = include_str!("install.yaml")
            .replace("HOME", home)
            .replace("APP_PORT", &self.app_port.to_string());
        let mut confine = self.user.client.command(BINARY);
        confine
            .arg("confine")
            .arg(scratch_file("install.yaml", install))
            .args(flags);
        confine.args([
            "-n",
            home,
            "--namespaces",
            &self.namespaces[..count].join(","),
            "--image",
            "corral",
        ]);
        let confined = scratch_file("tenant.yaml", run(&confine).success());
        self.user
            .client
            .kubectl(&["apply", "-f", &confined.to_string_lossy()])
            .success();
        let account = Lab::shared().service_account(home, "lister");
        for namespace in &self.namespaces[..count] {
            eventually_eq(
                "the binding",
                || {
                    account
                        .client
                        .get(&format!("/api/v1/namespaces/{namespace}/configmaps"))
                        .status
                },
                200,
            );
        }
        self.user
            .client
            .get(&format!("/api/v1/namespaces/{home}/pods/lister"))
            .ok()
    }

    /// Waits until the app lists the markers of exactly her first `count` namespaces.
    fn assert_app_sees(&self, app: &mut Process, count: usize) {
        let client = Client::plain(&format!("127.0.0.1:{}", self.app_port));
        let expected: Vec<_> = self.namespaces[..count]
            .iter()
            .map(|namespace| format!("{namespace}/in-{namespace}"))
            .collect();
        app.until(&format!("a list of {expected:?}"), |_| {
            let reply = client
                .request("GET", "/api/v1/configmaps?labelSelector=marker")
                .try_send()
                .ok()?;
            (reply.status == 200 && objects_in(&reply.json()) == expected).then_some(())
        });
    }
}

#[test]
fn a_pod_works_through_its_sidecar_across_a_new_token_a_restart_and_a_wider_scope() {
    let tenant = Tenant::new();
    let stored = tenant.install(2, &[]);
    let (mut pod, kubectl) = (Pod::new(Lab::shared(), &stored), tool(Tool::Kubectl));
    let mut sidecar = pod.start(&pod.spec["initContainers"][0], Path::new(BINARY));

    let listed = pod
        .start(&pod.spec["initContainers"][1], &kubectl)
        .wait()
        .success();
    let seen = tenant
        .namespaces
        .each_ref()
        .map(|namespace| listed.contains(namespace));
    assert_eq!(seen, [true, true, false], "{listed}");
    let mut app = pod.start(&pod.spec["containers"][0], &kubectl);
    tenant.assert_app_sees(&mut app, 2);

    let account = pod.volume("kube-corral-account");
    assert!(
        fs::read_to_string(account.join("ca.crt"))
            .unwrap()
            .contains(Lab::shared().endpoint().ca.trim())
    );
    for file in ["ca.crt", "namespace"] {
        let mode = fs::metadata(account.join(file))
            .unwrap()
            .permissions()
            .mode();
        assert_ne!(
            mode & 0o004,
            0,
            "a container with another user id cannot read {file}"
        );
    }

    let token = fs::read_to_string(pod.volume("kube-corral-token").join("token")).unwrap();
    let old = Client::new(Lab::shared().endpoint().clone(), Credential::Token(token));
    assert_eq!(
        old.get("/api/v1/configmaps").status,
        403,
        "going around the sidecar must give less"
    );
    pod.rotate_token();
    eventually_eq("the old token to end", || old.get("/api").status, 401);
    tenant.assert_app_sees(&mut app, 2);

    // The app read the CA once, at its start.
    drop(sidecar);
    pod.await_free_ports();
    sidecar = pod.start(&pod.spec["initContainers"][0], Path::new(BINARY));
    tenant.assert_app_sees(&mut app, 2);

    assert_eq!(tenant.install(3, &[])["spec"], stored["spec"]);
    pod.sync_volumes();
    tenant.assert_app_sees(&mut app, 3);
    assert!(sidecar.is_running());
}

#[test]
fn with_the_host_alias_the_sidecar_answers_to_the_api_servers_name() {
    let tenant = Tenant::new();
    let pod = Pod::new(Lab::shared(), &tenant.install(2, &["--host-alias"]));
    let _sidecar = pod.start(&pod.spec["initContainers"][0], Path::new(BINARY));
    let script = r#"cd /var/run/secrets/kubernetes.io/serviceaccount && kubectl get configmaps -A \
        --server "https://kubernetes.default.svc:$KUBERNETES_SERVICE_PORT" --certificate-authority ca.crt --token "$(cat token)""#;
    let mut client = pod.spec["initContainers"][1].clone();
    client["command"] = json!(["sh", "-c", script]);
    let listed = pod.start(&client, &tool(Tool::Kubectl)).wait().success();
    assert!(listed.contains(&tenant.namespaces[1]), "{listed}");
}

#[test]
fn the_level_that_admits_the_sidecar_would_refuse_a_laxer_one() {
    let tenant = Tenant::new();
    let mut spec = tenant.install(1, &[])["spec"].take();
    spec["initContainers"][0]["securityContext"].take();
    let pods = format!("/api/v1/namespaces/{}/pods", tenant.namespaces[0]);
    let refused = tenant
        .user
        .client
        .post(&pods, &json!({"metadata": {"name": "lax"}, "spec": spec}));
    assert!(
        refused.text().contains("violates PodSecurity"),
        "{refused:?}"
    );
}
