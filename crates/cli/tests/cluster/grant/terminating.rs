//! A binding outlasts the finalizers in a terminating namespace, and never blocks its deletion.

use corral_testkit::{Client, Lab, User, eventually, eventually_eq, pod_spec, run, unique};
use serde_json::{Value, json};

use super::site::{RBAC, Site};
use crate::tenant::{BINARY, maps};

const POLICIES: &str = "validatingadmissionpolicies,validatingadmissionpolicybindings";

/// Namespaces that each hold a ConfigMap with an operator's finalizer. `grant` has bound the
/// operator in them, and has exited.
struct Doomed<'a> {
    lab: &'a Lab,
    family: String,
    operator: User,
    namespaces: Vec<String>,
}

impl<'a> Doomed<'a> {
    fn new(lab: &'a Lab, count: usize, flags: &[&str]) -> Self {
        let family = unique("doomed");
        let doomed = Self {
            lab,
            operator: lab.user(),
            namespaces: (0..count).map(|_| lab.namespace(&family)).collect(),
            family,
        };
        for namespace in &doomed.namespaces {
            lab.admin().post(&maps(namespace), &held()).ok();
        }
        doomed.grant(&[&[&*format!("--namespaces={}-*", doomed.family)], flags].concat());
        doomed
    }

    fn grant(&self, flags: &[&str]) {
        let mut command = self.lab.admin().command(BINARY);
        command.args(["grant", "--cluster-role=edit", "--name", &self.family]);
        command.arg(format!("--to=user:{}", self.operator.name));
        run(command.args(flags)).success();
    }

    fn binding(&self, namespace: &str) -> String {
        format!(
            "{RBAC}/namespaces/{namespace}/rolebindings/corral:grant:{}",
            self.family
        )
    }

    /// Deletes them all, and waits for the namespace controller to go over all their contents.
    fn delete(&self) {
        for namespace in &self.namespaces {
            self.lab.admin().delete(&path(namespace)).ok();
        }
        self.await_condition("NamespaceFinalizersRemaining", "example.com/operator");
    }

    fn await_condition(&self, kind: &str, text: &str) {
        for namespace in &self.namespaces {
            eventually(kind, || {
                let found = self.lab.admin().get(&path(namespace)).ok();
                let mut conditions = found["status"]["conditions"].as_array()?.iter();
                let condition = conditions.find(|one| one["type"] == kind)?;
                condition["message"].as_str()?.contains(text).then_some(())
            });
        }
    }

    fn finalize_as(&self, client: &Client) {
        for namespace in &self.namespaces {
            release(client, &format!("{}/held", maps(namespace)));
        }
    }

    fn await_access(&self, status: u16) {
        for namespace in &self.namespaces {
            let read = || self.operator.client.get(&maps(namespace)).status;
            eventually_eq("the operator's access", read, status);
        }
    }

    fn await_gone(&self) {
        for namespace in &self.namespaces {
            let read = || self.lab.admin().get(&path(namespace)).status;
            eventually_eq("the namespace to go", read, 404);
        }
    }
}

fn path(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}")
}

fn held() -> Value {
    json!({"metadata": {"name": "held", "finalizers": ["example.com/operator"]}})
}

#[track_caller]
fn release(client: &Client, object: &str) {
    let patch = json!({"metadata": {"finalizers": null}});
    client.patch(object, &patch).ok();
}

#[test]
fn ten_namespaces_with_an_operators_finalizers_all_go_while_grant_is_not_running() {
    let doomed = Doomed::new(Lab::shared(), 10, &[]);
    doomed.delete();
    doomed.finalize_as(&doomed.operator.client);
    doomed.await_gone();
}

/// From 1.33 the namespace controller deletes Pods first, and reports on nothing else meanwhile.
#[test]
fn the_binding_also_outlasts_a_finalizer_that_is_found_only_after_the_pods_are_gone() {
    let doomed = Doomed::new(Lab::shared(), 1, &[]);
    let (admin, namespace) = (doomed.lab.admin(), &doomed.namespaces[0]);
    let (pods, mut pod) = (path(namespace) + "/pods", held());
    pod["metadata"]["finalizers"] = json!(["example.com/pod"]);
    pod["spec"] = pod_spec();
    admin.post(&pods, &pod).ok();
    admin.delete(&path(namespace)).ok();
    doomed.await_condition("NamespaceFinalizersRemaining", "");
    release(&doomed.operator.client, &format!("{pods}/held"));
    doomed.await_condition("NamespaceFinalizersRemaining", "example.com/operator");
    doomed.finalize_as(&doomed.operator.client);
    doomed.await_gone();
}

#[test]
fn every_way_to_revoke_works_at_once_and_the_namespace_still_goes() {
    let revocations: [fn(&Doomed, &str); 4] = [
        |doomed, _| doomed.grant(&["--namespaces=elsewhere"]),
        |doomed, _| doomed.grant(&["--revoke"]),
        |doomed, _| {
            let binding = doomed.binding(&doomed.namespaces[0]);
            doomed.lab.admin().delete(&binding).ok();
        },
        |doomed, owner| {
            let role = format!("{RBAC}/clusterroles/{owner}");
            doomed.lab.admin().delete(&role).ok();
        },
    ];
    corral_testkit::in_parallel(&revocations, |revoke| {
        let owner = Lab::shared().reader_role(&["pods"]);
        let doomed = Doomed::new(Lab::shared(), 1, &["--owner", &owner]);
        doomed.delete();
        doomed.await_access(200);
        revoke(&doomed, &owner);
        doomed.await_access(403);
        doomed.finalize_as(doomed.lab.admin());
        doomed.await_gone();
    });
}

#[test]
fn a_finalizer_on_the_binding_itself_and_a_live_namespace_are_no_reason_to_keep_it() {
    let doomed = Doomed::new(Lab::shared(), 1, &[]);
    let (admin, namespace) = (doomed.lab.admin(), &doomed.namespaces[0]);
    let binding = doomed.binding(namespace);
    let finalizer = json!({"metadata": {"finalizers": ["example.com/binding"]}});
    admin.patch(&binding, &finalizer).ok();
    doomed.delete();

    let live = Doomed::new(Lab::shared(), 1, &[]);
    let all = format!("{RBAC}/namespaces/{}/rolebindings", live.namespaces[0]);
    admin.delete(&all).ok();
    assert_eq!(admin.get(&live.binding(&live.namespaces[0])).status, 404);

    doomed.finalize_as(&doomed.operator.client);
    doomed.await_condition("NamespaceFinalizersRemaining", "example.com/binding");
    doomed.await_condition("NamespaceDeletionContentFailure", "successfully");
    release(admin, &binding);
    doomed.await_gone();
}

#[test]
fn deleting_the_policy_ends_the_hold() {
    let lab = Lab::start();
    let doomed = Doomed::new(&lab, 1, &[]);
    doomed.delete();
    doomed.await_access(200);
    let uninstall = ["delete", POLICIES, "kube-corral-hold"];
    lab.admin().kubectl(&uninstall).success();
    doomed.await_access(403);
    doomed.finalize_as(lab.admin());
    doomed.await_gone();
}

#[test]
fn an_account_that_cannot_see_the_policy_warns_and_still_grants() {
    let site = Site::new();
    Doomed::new(Lab::shared(), 1, &[]);
    let warns = || {
        let output = site.grant(&["--namespaces=@-a"]);
        assert!(output.status.success(), "{output:?}");
        output
            .stderr
            .contains("may not create the admission policy")
    };
    assert!(warns());
    assert_eq!(site.bound(), ["a"]);
    let policies = "validatingadmissionpolicybindings.admissionregistration.k8s.io";
    Lab::shared().grant_cluster(&site.account, &Lab::shared().reader_role(&[policies]));
    assert!(!warns());
}
