//! A lost RoleBinding never looks like deletion, under any kind of scope.

use std::process::Command;
use std::time::Duration;

use corral_testkit::{
    Grant, Lab, Process, Proxy, Tool, User, eventually, eventually_eq, objects_in, pod_spec,
    scratch_file, tool, unique,
};
use serde_json::{Value, json};

use crate::tenant::{ALL_MAPS, BINARY, Tenant, maps};

/// Two namespaces that share a prefix and a label, and a user who may list Namespaces.
struct Family {
    lab: &'static Lab,
    user: User,
    name: String,
    namespaces: [String; 2],
}

impl Family {
    fn new() -> Self {
        let (lab, name) = (Lab::shared(), unique("family"));
        let user = lab.user();
        lab.grant_cluster(&user, &lab.reader_role(&["namespaces"]));
        let namespaces = [(); 2].map(|()| lab.namespace(&name));
        for namespace in &namespaces {
            let labels = json!({"metadata": {"labels": {"family": name}}});
            let path = format!("/api/v1/namespaces/{namespace}");
            lab.admin().patch(&path, &labels).ok();
            let map = json!({"metadata": {"name": "map"}});
            lab.admin().post(&maps(namespace), &map).ok();
        }
        Self {
            lab,
            user,
            name,
            namespaces,
        }
    }

    /// Binds `role` in both namespaces, and returns the second binding.
    fn grant(&self, role: &str) -> Grant {
        self.lab.grant(&self.user, &self.namespaces[0], role);
        self.grant_second(role)
    }

    fn grant_second(&self, role: &str) -> Grant {
        self.lab.grant(&self.user, &self.namespaces[1], role)
    }

    fn glob(&self) -> String {
        format!("--namespaces={}-*", self.name)
    }

    fn proxy(&self, args: &[&str]) -> Proxy {
        Proxy::start(
            BINARY,
            &self.user.client,
            &[&[&*self.glob()], args].concat(),
        )
    }

    /// Creates a Service and one running Pod behind it, in the second namespace.
    fn add_service(&self, name: &str) {
        let (admin, root) = (self.lab.admin(), self.second_path());
        let metadata = json!({"name": name, "labels": {"app": name}});
        let mut pod = json!({"metadata": metadata, "spec": pod_spec()});
        pod["spec"]["nodeName"] = "node".into();
        admin.post(&format!("{root}/pods"), &pod).ok();
        let ready = json!([{"type": "Ready", "status": "True"}]);
        let status =
            json!({"status": {"phase": "Running", "podIP": "192.0.2.1", "conditions": ready}});
        admin
            .patch(&format!("{root}/pods/{name}/status"), &status)
            .ok();
        let spec = json!({"clusterIP": "None", "selector": {"app": name}, "ports": [{"port": 80}]});
        let service = json!({"metadata": metadata, "spec": spec});
        admin.post(&format!("{root}/services"), &service).ok();
    }

    /// The Endpoints of the Service `name`, once they hold its Pod.
    fn endpoints(&self, name: &str) -> Option<Value> {
        let path = format!("{}/endpoints/{name}", self.second_path());
        Some(self.lab.admin().get(&path).json()).filter(|found| found["subsets"].is_array())
    }

    fn second_path(&self) -> String {
        format!("/api/v1/namespaces/{}", self.namespaces[1])
    }

    #[track_caller]
    fn assert_refused(&self, proxy: &Proxy, path: &str) {
        let reply = proxy.client.get(path);
        assert_eq!(reply.status, 403, "{reply:?}");
        assert!(reply.text().contains(&self.namespaces[1]), "{reply:?}");
    }
}

fn listed(proxy: &Proxy) -> usize {
    objects_in(&proxy.client.get(ALL_MAPS).ok()).len()
}

/// The stock Endpoints controller deletes the Endpoints of a Service that leaves its cache.
fn assert_no_harm(scope: fn(&Family) -> Vec<String>) {
    let family = Family::new();
    let resources = ["services", "pods", "endpoints", "events"];
    let role =
        (family.lab).role(json!([{"apiGroups": [""], "resources": resources, "verbs": ["*"]}]));
    let binding = family.grant(&role);
    family.add_service("live");
    let mut command: Command = family.user.client.command(BINARY);
    command
        .args(["run", "--recheck-interval=1s"])
        .args(scope(&family));
    command.arg("--").arg(tool(Tool::KubeControllerManager));
    command.args(["--kubeconfig={kubeconfig}", "--controllers=endpoint"]);
    let _controller = Process::spawn(command.args(["--leader-elect=false", "--secure-port=0"]));
    let before = eventually("the Endpoints", || family.endpoints("live"));

    family.lab.revoke(binding);
    std::thread::sleep(Duration::from_secs(20));
    family.grant_second(&role);

    // Each informer backs off for up to a minute, and only then has the controller seen it all.
    family.add_service("later");
    eventually("the controller to catch up", || family.endpoints("later"));
    assert_eq!(family.endpoints("live"), Some(before));
}

#[test]
fn the_endpoints_controller_does_no_harm_while_a_binding_is_lost() {
    let scopes: [fn(&Family) -> Vec<String>; 5] = [
        |family| vec![format!("--namespaces={}", family.namespaces.join(","))],
        |family| vec![family.glob()],
        |family| vec![format!("--namespace-selector=family={}", family.name)],
        |family| {
            vec![
                family.glob(),
                "--skip-namespaces=kube-*".into(),
                "--require-selected".into(),
            ]
        },
        |family| {
            let file = scratch_file("namespaces", family.namespaces.join("\n"));
            vec![format!("--namespaces-file={}", file.display())]
        },
    ];
    std::thread::scope(|threads| {
        for scope in scopes {
            threads.spawn(move || assert_no_harm(scope));
        }
    });
}

#[test]
fn a_named_namespace_is_required_unless_skip_is_chosen() {
    let tenant = Tenant::new(1);
    let both = format!("--namespaces={}", tenant.outside);
    assert_eq!(tenant.proxy(&[&both]).client.get(ALL_MAPS).status, 403);
    let skipping = tenant.proxy(&[&both, "--on-forbidden=skip"]);
    assert_eq!(skipping.client.get(ALL_MAPS).status, 200);
}

#[test]
fn a_matched_namespace_is_required_once_it_was_served_and_also_after_a_restart() {
    let family = Family::new();
    family
        .lab
        .grant(&family.user, &family.namespaces[0], "edit");
    let mut proxy = family.proxy(&[]);
    assert_eq!(listed(&proxy), 1);
    let binding = family.grant_second("view");
    assert_eq!(listed(&proxy), 2);
    // `view` never allowed this, so nothing is lost by leaving it out.
    assert_eq!(proxy.client.get("/api/v1/secrets").status, 200);

    family.lab.revoke(binding);
    family.assert_refused(&proxy, ALL_MAPS);
    // An informer that starts now would disagree with the one that has the ConfigMaps.
    family.assert_refused(&proxy, "/api/v1/services");
    proxy.restart();
    family.assert_refused(&proxy, ALL_MAPS);
    family.grant_second("view");
    assert_eq!(listed(&proxy), 2);
}

#[test]
fn what_a_cluster_wide_right_served_is_required_once_that_right_is_lost() {
    let family = Family::new();
    family
        .lab
        .grant(&family.user, &family.namespaces[0], "view");
    let binding = family.lab.grant_cluster(&family.user, "view");
    let proxy = family.proxy(&[]);
    assert_eq!(listed(&proxy), 2);
    family.lab.revoke(binding);
    family.assert_refused(&proxy, ALL_MAPS);
}

#[test]
fn a_served_namespace_is_not_required_while_it_terminates() {
    let family = Family::new();
    let binding = family.grant("view");
    let proxy = family.proxy(&[]);
    assert_eq!(listed(&proxy), 2);
    let held = json!({"metadata": {"name": "held", "finalizers": ["example.com/hold"]}});
    let admin = family.lab.admin();
    admin.post(&maps(&family.namespaces[1]), &held).ok();
    family.lab.revoke(binding);
    family.assert_refused(&proxy, ALL_MAPS);
    admin.delete(&family.second_path()).ok();
    eventually_eq("a list", || proxy.client.get(ALL_MAPS).status, 200);
}

/// A new pod has an empty state folder.
#[test]
fn where_grant_binds_every_namespace_a_new_proxy_requires_them_all() {
    let family = Family::new();
    family
        .lab
        .grant(&family.user, &family.namespaces[0], "view");
    let proxy = family.proxy(&["--require-selected"]);
    family.assert_refused(&proxy, ALL_MAPS);
    family.grant_second("view");
    assert_eq!(listed(&proxy), 2);

    // No client can hold the objects of one that joins later, so it need not be bound at once.
    let late = family.lab.namespace(&family.name);
    eventually("it to join", || proxy.log().contains(&late).then_some(()));
    assert_eq!(listed(&proxy), 2);
}

#[test]
fn a_restart_without_the_right_to_list_namespaces_does_not_shorten_a_list() {
    let (tenant, lab) = (Tenant::new(2), Lab::shared());
    tenant.write_everywhere("map");
    let binding = lab.grant_cluster(&tenant.user, &lab.reader_role(&["namespaces"]));
    let (name, glob) = (&tenant.namespaces[0], &tenant.namespaces[1]);
    let scope = format!("--namespaces={name},*{glob}");
    let mut proxy = Proxy::start(BINARY, &tenant.user.client, &[&scope]);
    assert_eq!(listed(&proxy), 2);
    lab.revoke(binding);
    proxy.restart();
    assert_eq!(listed(&proxy), 2);

    let mut command = tenant.user.client.command(BINARY);
    let output =
        corral_testkit::run(command.args(["run", &scope, "--require-selected", "--", "true"]));
    assert_eq!(output.status.code(), Some(2));
    assert!(
        output.stderr.contains("grant list and watch on namespaces"),
        "{output:?}"
    );
}
