//! Deploys `grant` in the admin's phase, once for each binding that must follow a selection.
//!
//! It runs outside the scope with its settings in its arguments, so nothing of the tenant's can
//! change them. Its account can bind one role, and change only the bindings of one name.

use std::slice;

use corral_api::RBAC;
use corral_manifest::{RoleRef, Subject, sidecar};
use corral_rbac::{Right, Rights, risk::Where};
use serde_json::{Value, json};

use super::cluster_bindings::Needs;
use crate::context::{ADMISSION, Context};
use crate::generate::{GRANT_LABEL, GRANT_PREFIX, INSTALL_LABEL, grant_deployment};
use crate::report::{Caution, Finding, Findings, Holding, Reason, select};
use crate::{Error, Selection, outcome::Outcome, rights::escaping};

const HEALTH_PORT: u16 = 8081;

/// Asks for all that a selection needs. `findings` say what the install has been granted.
pub(crate) fn deploy(cx: &Context, needs: &Needs, findings: &Findings) -> Result<Outcome, Error> {
    let Some(selection) = &cx.selection else {
        return Ok(Outcome::default());
    };
    let mut out = warn_of_reach(cx, selection, findings);
    // A sidecar resolves the selection for itself.
    for subject in (needs.sidecars.keys()).filter(|one| !matches!(one, Subject::User(_))) {
        let name = format!("{}:selection", cx.generator.name_for(subject));
        let (rights, subject) = (namespace_reads(), slice::from_ref(subject));
        out.hold(subject, Holding::ClusterWide, &rights);
        let objects = cx.generator.grant(&name, None, &rights, subject);
        out.ask(objects, Reason::NamespaceList);
    }
    if needs.bindings.is_empty() {
        return Ok(out);
    }
    let image = cx.options.image.as_deref().ok_or_else(|| {
        Error::Options("a scope by glob or selector needs grant to run in the cluster, so give its image with --image; docs/sidecar.md says how to build one".into())
    })?;
    let (home, namespace) = (cx.home, &selection.grant_namespace);
    if selection.makes_grant_namespace {
        let labels =
            json!({INSTALL_LABEL: home, "pod-security.kubernetes.io/enforce": "restricted"});
        let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}});
        out.ask([object.into()], Reason::Namespace);
    }
    // Whatever leads out of a scope into somebody else's namespace can lead to grant's account.
    let beside_grant = &cx.installer.beside_grant;
    if !escaping(cx, beside_grant, Where::ForeignNamespace).is_empty() {
        out.warn(Caution::TenantReachesGrant, namespace);
    }
    let pull_secrets = &cx.options.image_pull_secrets;
    if !pull_secrets.is_empty() {
        out.warn(Caution::GrantPullSecrets, namespace);
    }
    for (name, role, subject) in &needs.bindings {
        let name = name.strip_prefix("corral:").unwrap_or(name);
        let binding = format!("{GRANT_PREFIX}{name}");
        let (own, rights) = (grant_deployment(&binding), rights(&binding, role));
        let metadata = json!({"name": own, "namespace": namespace, "labels": {INSTALL_LABEL: home, GRANT_LABEL: own}});
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
        let container = container(image, arguments(name, role, subject, selection));
        let deployment = deployment(&metadata, container, pull_secrets);
        let runs_as = [Subject::account(namespace, &own)];
        let objects = cx.generator.grant(&binding, None, &rights, &runs_as);
        out.ask(objects, Reason::Grant);
        out.ask([account.into(), deployment.into()], Reason::Grant);
        out.note(Finding::Grant(binding, rights));
    }
    Ok(out)
}

fn namespace_reads() -> Rights {
    Rights::from_iter(["list", "watch"].map(|verb| Right::new(verb, "", "namespaces")))
}

/// Says who could widen the scope, and where it is wider than is safe.
fn warn_of_reach(cx: &Context, selection: &Selection, findings: &Findings) -> Outcome {
    let mut out = Outcome::default();
    if selection.covers("kube-system") {
        out.warn(Caution::SelectsSystem, "kube-system");
    }
    let Some(selector) = &selection.selector else {
        return out;
    };
    out.warn(Caution::LabelGrants, selector);
    let writes = ["create", "update", "patch"].map(|verb| Right::new(verb, "", "namespaces"));
    let writes = Rights::from_iter(writes);
    let sets_labels = |rights: &Rights| !rights.intersect(&writes).is_empty();
    for (namespace, rights) in &cx.installer.rights {
        if sets_labels(rights) {
            out.warn(Caution::TenantSetsLabels, namespace);
        }
    }
    for subject in select!(findings, Finding::Held(subject, how, rights)
        if how.is_granted_by_admin() && sets_labels(rights) => subject)
    {
        out.warn(Caution::InstallSetsLabels, subject);
    }
    out
}

/// `create` cannot be limited by name, but `bind` limits what it can give.
fn rights(binding: &str, role: &RoleRef) -> Rights {
    let bindings = |verb| Right::new(verb, RBAC, "rolebindings");
    let bind = Right::new("bind", RBAC, "clusterroles").named(&role.name);
    let own = ["list", "watch", "update", "delete"].map(|verb| bindings(verb).named(binding));
    let owner = Right::new("get", RBAC, "clusterroles").named(binding);
    // It warns if it finds no policy that keeps its bindings in a terminating namespace.
    let policies = Right::new("list", ADMISSION, "validatingadmissionpolicybindings");
    let others = [bindings("create"), bind, owner, policies];
    namespace_reads().union(&own.into_iter().chain(others).collect())
}

fn arguments(name: &str, role: &RoleRef, subject: &Subject, selection: &Selection) -> Vec<String> {
    let mut arguments = vec![
        "grant".into(),
        "--watch".into(),
        format!("--name={name}"),
        format!("--cluster-role={}", role.name),
        // Its own ClusterRole owns the bindings, so that they go with `admin.yaml`.
        format!("--owner={GRANT_PREFIX}{name}"),
        format!("--to={subject}"),
        format!("--namespaces={}", selection.names().join(",")),
    ];
    arguments.extend(selection.narrowing_flags());
    arguments.push(format!("--health-listen=[::]:{HEALTH_PORT}"));
    // The kubelet would expand `$(NAME)`.
    arguments.iter().map(|one| one.replace('$', "$$")).collect()
}

fn container(image: &str, arguments: Vec<String>) -> Value {
    let probe = |path| json!({"httpGet": {"path": path, "port": HEALTH_PORT}, "timeoutSeconds": 5});
    json!({
        "name": "grant",
        "image": image,
        "args": arguments,
        "ports": [{"name": "metrics", "containerPort": HEALTH_PORT}],
        "livenessProbe": probe("/healthz"),
        "readinessProbe": probe("/readyz"),
        "resources": {"requests": {"cpu": "5m", "memory": "16Mi"}, "limits": {"memory": "256Mi"}},
        "securityContext": sidecar::restricted(),
        "terminationMessagePolicy": "FallbackToLogsOnError",
    })
}

fn deployment(metadata: &Value, container: Value, pull_secrets: &[String]) -> Value {
    let name = &metadata["name"];
    let mut pod = json!({"serviceAccountName": name, "containers": [container]});
    if !pull_secrets.is_empty() {
        let secrets = pull_secrets.iter().map(|name| json!({"name": name}));
        pod["imagePullSecrets"] = secrets.collect();
    }
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": metadata,
        "spec": {
            "replicas": 1,
            // An old and a new scope side by side would undo each other's work.
            "strategy": {"type": "Recreate"},
            "selector": {"matchLabels": {GRANT_LABEL: name}},
            "template": {"metadata": {"labels": metadata["labels"]}, "spec": pod},
        },
    })
}
