//! Unmodified controllers do their whole job on namespace rights alone.

use std::collections::BTreeSet;
use std::process::Command;

use corral_testkit::{Process, Program, eventually_eq, objects_in, program, workload_controller};
use serde_json::json;

use crate::tenant::{Tenant, maps};

#[test]
fn a_stock_controller_manager_makes_pods_in_the_scope_and_nowhere_else() {
    let tenant = Tenant::new(2);
    let (lab, role) = (tenant.lab, tenant.lab.workload_controller_role());
    tenant.grant_everywhere(&role);
    let allowed_but_unscoped = lab.namespace("unscoped");
    lab.grant(&tenant.user, &allowed_but_unscoped, &role);
    let others = [&tenant.outside, &allowed_but_unscoped];
    for namespace in others.into_iter().chain(&tenant.namespaces) {
        lab.create_deployment(namespace, "before");
    }
    let count = |path: String| objects_in(&lab.admin().get(&path).ok()).len();
    let pods = |namespace: &String| count(format!("/api/v1/namespaces/{namespace}/pods"));
    let pods_in_scope = || tenant.namespaces.iter().map(pods).collect::<Vec<_>>();

    let line = workload_controller(tenant.user.client.kubeconfig().to_str().unwrap());
    Process::spawn(Command::new(&line[0]).args(&line[1..])).until_prints("at the cluster scope");
    assert_eq!(pods_in_scope(), [0, 0]);

    let controller = Process::spawn(tenant.run().args(workload_controller("{kubeconfig}")));
    eventually_eq("pods for listed Deployments", pods_in_scope, [2, 2]);
    lab.create_deployment(&tenant.namespaces[1], "after");
    eventually_eq("pods for a watched Deployment", pods_in_scope, [2, 4]);
    for namespace in others {
        assert_eq!(
            count(format!("/apis/apps/v1/namespaces/{namespace}/replicasets")),
            0
        );
    }
    assert!(!controller.stderr().contains("forbidden"));
}

#[test]
fn a_controller_runtime_operator_leads_owns_objects_and_watches_namespaces() {
    let tenant = Tenant::new(2);
    let (lab, admin) = (tenant.lab, tenant.lab.admin());
    let [first, second] = [&tenant.namespaces[0], &tenant.namespaces[1]];
    lab.install_widgets();
    tenant.grant_everywhere(&lab.reader_role(&["widgets.lab.example.com", "namespaces"]));
    let create_widget = |namespace: &str| {
        let widget = json!({"apiVersion": "lab.example.com/v1", "kind": "Widget", "metadata": {"name": "gear"}, "spec": {"size": 3}});
        admin
            .post(
                &format!("/apis/lab.example.com/v1/namespaces/{namespace}/widgets"),
                &widget,
            )
            .ok();
    };
    let owned = |namespace: &str| format!("{}/gear", maps(namespace));
    let data = |namespace: &str| admin.get(&owned(namespace)).json()["data"].take();
    create_widget(&tenant.outside);
    create_widget(first);

    let operator = Process::spawn(tenant.run().arg(program(Program::Operator)).arg(first));
    let plain = json!({"size": "3", "team": ""});
    eventually_eq("a listed Widget's ConfigMap", || data(first), plain.clone());
    create_widget(second);
    eventually_eq(
        "a watched Widget's ConfigMap",
        || data(second),
        plain.clone(),
    );
    admin.delete(&owned(first)).ok();
    eventually_eq("an owned object to come back", || data(first), plain);
    admin
        .patch(
            &format!("/api/v1/namespaces/{second}"),
            &json!({"metadata": {"labels": {"team": "blue"}}}),
        )
        .ok();
    eventually_eq(
        "a Namespace's label",
        || data(second),
        json!({"size": "3", "team": "blue"}),
    );

    let lease = format!("/apis/coordination.k8s.io/v1/namespaces/{first}/leases/widget-operator");
    assert!(admin.get(&lease).ok()["spec"]["holderIdentity"].is_string());
    assert_eq!(admin.get(&owned(&tenant.outside)).status, 404);
    let printed = operator.stdout();
    let seen: BTreeSet<_> = printed
        .lines()
        .filter_map(|line| line.strip_prefix("namespace "))
        .collect();
    assert_eq!(Vec::from_iter(seen), tenant.namespaces);
}
