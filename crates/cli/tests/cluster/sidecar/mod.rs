//! A confined install's pods: what the server admits, and how they run.

mod fitting;
mod on_node;

use corral_testkit::{Lab, Node, User, run, scratch_file};
use serde_json::{Value, json};

use crate::tenant::{BINARY, maps};

/// A tenant with three namespaces, each holding a ConfigMap. The first enforces `restricted`.
struct Tenant {
    user: User,
    namespaces: [String; 3],
    sidecar_image: String,
    app_image: String,
}

impl Tenant {
    fn new(lab: &Lab) -> Self {
        let (user, namespaces) = (lab.user(), [(); 3].map(|()| lab.namespace("pod")));
        for namespace in &namespaces {
            lab.grant(&user, namespace, "admin");
            let marker =
                json!({"metadata": {"name": format!("in-{namespace}"), "labels": {"marker": ""}}});
            lab.admin().post(&maps(namespace), &marker).ok();
        }
        let restricted =
            json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
        let home = format!("/api/v1/namespaces/{}", namespaces[0]);
        lab.admin().patch(&home, &restricted).ok();
        Self {
            user,
            namespaces,
            sidecar_image: "corral".into(),
            app_image: "kubectl".into(),
        }
    }

    /// One whose images the node has.
    fn on(node: &Node) -> Self {
        Self {
            sidecar_image: node.image_of(BINARY),
            app_image: node.toolbox().into(),
            ..Self::new(&node.lab)
        }
    }

    fn home(&self) -> &str {
        &self.namespaces[0]
    }

    /// Confines the install to the tenant's first `count` namespaces, and applies it.
    fn install(&self, count: usize, flags: &[&str]) {
        self.install_from(include_str!("install.yaml"), count, flags);
    }

    fn install_from(&self, manifests: &str, count: usize, flags: &[&str]) {
        let install = manifests
            .replace("HOME", self.home())
            .replace("TOOLBOX", &self.app_image);
        let mut confine = self.user.client.command(BINARY);
        confine
            .arg("confine")
            .arg(scratch_file("install.yaml", install));
        confine.args(["-n", self.home(), "--image", &self.sidecar_image]);
        confine.args(["--namespaces", &self.namespaces[..count].join(",")]);
        let confined = scratch_file("tenant.yaml", run(confine.args(flags)).success());
        self.user
            .client
            .kubectl(&["apply", "-f", &confined.to_string_lossy()])
            .success();
    }

    /// The pod spec of the installed Deployment.
    fn pod_spec(&self) -> Value {
        let path = format!(
            "/apis/apps/v1/namespaces/{}/deployments/lister",
            self.home()
        );
        self.user.client.get(&path).ok()["spec"]["template"]["spec"].take()
    }

    fn create_pod(&self, name: &str, spec: &Value) -> corral_testkit::Reply {
        let pods = format!("/api/v1/namespaces/{}/pods", self.home());
        let pod = json!({"metadata": {"name": name}, "spec": spec});
        self.user.client.post(&pods, &pod)
    }
}

#[test]
fn the_level_that_admits_the_sidecar_would_refuse_a_laxer_one() {
    let tenant = Tenant::new(Lab::shared());
    tenant.install(1, &[]);
    let mut spec = tenant.pod_spec();
    tenant.create_pod("strict", &spec).ok();
    spec["initContainers"][0]["securityContext"].take();
    let refused = tenant.create_pod("lax", &spec);
    assert!(
        refused.text().contains("violates PodSecurity"),
        "{refused:?}"
    );
}
