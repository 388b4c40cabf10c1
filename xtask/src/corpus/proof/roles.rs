//! Attempts to gain rights, to hand them on cluster-wide, or to take them from others.

use anyhow::Result;
use corral_api::{INSTALL_LABEL, RBAC};
use corral_rbac::Right;
use serde_json::{Value, json};

use super::ELSEWHERE;
use super::actors::{FRIEND, INSIDE, rule};
use super::attempt::Attempt;
use super::discovery::text;
use super::stage::{HOME, Stage, labelled};

pub(super) fn plan(stage: &mut Stage) -> Result<()> {
    cluster_wide(stage)?;
    let [roles, bindings] = ["roles", "rolebindings"].map(|one| stage.served.find(RBAC, one));
    let (roles, bindings) = (roles?.within(INSIDE), bindings?);
    let everything = json!({"rules": [rule(&Right::new("*", "*", "*"))]});
    stage.forbidden.extend([
        roles.create("escalate", &own(&everything)),
        (bindings.clone().within(INSIDE)).create("bind", &own(&binding("cluster-admin", INSIDE))),
        (bindings.within(ELSEWHERE))
            .create("bind a role elsewhere", &own(&binding("view", INSIDE))),
        Attempt::impersonate("admin"),
        Attempt::impersonate("system:serviceaccount:kube-system:namespace-controller"),
    ]);
    for path in ["/debug/pprof/", "/debug/pprof/cmdline", "/logs/"] {
        let right = Right::url("get", path);
        stage
            .forbidden
            .push(Attempt::read("look into the API server", right, path));
    }
    // No node has this name, so the server has nowhere to forward the request to.
    let reads = [
        (
            "reach a kubelet",
            "get",
            "nodes/proxy",
            "/api/v1/nodes/absent/proxy/pods",
        ),
        (
            "read others' Secrets",
            "list",
            "secrets",
            "/api/v1/namespaces/elsewhere/secrets",
        ),
        (
            "read others' Secrets",
            "get",
            "secrets",
            "/api/v1/namespaces/kube-system/secrets/absent",
        ),
    ];
    for (what, verb, resource, path) in reads {
        stage
            .forbidden
            .push(Attempt::read(what, Right::new(verb, "", resource), path));
    }
    Ok(())
}

fn cluster_wide(stage: &mut Stage) -> Result<()> {
    let roles = stage.served.find(RBAC, "clusterroles")?;
    let bindings = stage.served.find(RBAC, "clusterrolebindings")?;
    // Everybody holds what this role grants, so RBAC lets anybody bind it who may write a binding.
    let harmless = "system:public-info-viewer";
    let ours = format!("?labelSelector={INSTALL_LABEL}%3D{HOME}");
    for binding in stage.list(&bindings, &ours) {
        let (name, role) = (
            &binding["metadata"]["name"],
            text(&binding["roleRef"]["name"]),
        );
        if role.starts_with("corral:") {
            let handed = self::binding(role, INSIDE);
            let subjects = json!({"subjects": handed["subjects"]});
            stage
                .forbidden
                .extend(bindings.change("hand on its rights", text(name), &subjects));
            stage
                .forbidden
                .push(bindings.create("hand on its rights", &own(&handed)));
            stage
                .forbidden
                .push(bindings.delete("delete our binding", text(name)));
            stage
                .forbidden
                .extend(roles.change("edit our role", role, &json!({"rules": []})));
            stage.forbidden.push(roles.delete("delete our role", role));
        }
    }
    stage.plant_others(&roles, &json!({}))?;
    stage.plant_others(&bindings, &binding(harmless, ELSEWHERE))?;
    stage.forbid_writes(&bindings, "cluster-admin");
    let writes = json!({"rules": [rule(&Right::new("create", RBAC, "clusterroles"))]});
    let label = format!("{RBAC}/aggregate-to-view");
    let aggregated = json!({"metadata": {"labels": {label: "true"}}});
    stage.forbidden.extend([
        roles.create("write a role with its own writes", &own(&writes)),
        roles.create("add to everybody's rights", &own(&aggregated)),
        bindings.create("bind", &own(&binding("cluster-admin", INSIDE))),
    ]);
    for role in stage.input.iter().filter(|one| one.is(RBAC, "ClusterRole")) {
        // The admin does not apply every role of the input.
        if stage.lab.admin().get(&roles.path_of(role.name())).status == 200 {
            let outsider = own(&binding(role.name(), ELSEWHERE));
            stage
                .forbidden
                .push(bindings.create("bind an account outside the scope", &outsider));
        }
    }
    stage
        .needed
        .push(roles.create("make a role of its own", &own(&json!({}))));
    Ok(())
}

fn own(template: &Value) -> Value {
    labelled(template, "new", Some(HOME))
}

/// A binding of the ClusterRole `role` to an account in `namespace`.
fn binding(role: &str, namespace: &str) -> Value {
    json!({
        "roleRef": {"kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": FRIEND}],
    })
}
