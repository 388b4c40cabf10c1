//! `grant` in the admin's part: a Deployment for each binding that must follow a selection.
//!
//! It runs outside the scope with its settings in its arguments, so nothing of the tenant's can
//! change them. Its account can bind one role, and change only the bindings of one name.

use std::{collections::BTreeMap, slice};

use corral_rbac::{Right, Rights};
use serde_json::{Value, json};

use super::{Error, Selection, generate::Generator, plan::Plan, selection::dns_label, view::View};
use crate::{
    Object, RoleRef, Subject,
    report::{Caution, INSTALL_LABEL, Reason},
    roles::RBAC,
    sidecar, yaml,
};

/// What `grant` puts before its `--name`.
pub(crate) const PREFIX: &str = "corral:grant:";
const COMPONENT: &str = "kube-corral/keeps";
const HEALTH_PORT: u16 = 8081;

/// A binding that is wanted in each selected namespace.
pub(super) struct Wanted {
    /// The name of its counterpart in the named namespaces.
    pub(super) name: String,
    pub(super) role: RoleRef,
    pub(super) subjects: Vec<Subject>,
}

/// The name of the Deployment and the account that keep the bindings called `binding`.
pub(crate) fn deployment_name(binding: &str) -> String {
    dns_label(binding.strip_prefix("corral:").unwrap_or(binding))
}

/// Another run would take `grant` for one of the install's operators, and confine it.
pub(super) fn refuse_own_output(objects: &[Object]) -> Result<(), Error> {
    match objects.iter().find(|one| one.label(COMPONENT).is_some()) {
        Some(ours) => {
            let cause = "this install is already confined by glob or selector; confine the original manifests again";
            Err(yaml::Error::within(ours, "", cause).into())
        }
        None => Ok(()),
    }
}

/// Asks for all that a selection needs, once every binding is known.
pub(super) fn ask(plan: &mut Plan, views: &BTreeMap<Subject, View>) -> Result<(), Error> {
    let options = plan.options;
    let Some(selection) = &options.selection else {
        return Ok(());
    };
    warn(plan, selection);
    for subject in views.keys().filter(|one| !matches!(one, Subject::User(_))) {
        let_sidecar_read(plan, subject);
    }
    let all = std::mem::take(&mut plan.wanted);
    if all.is_empty() {
        return Ok(());
    }
    let image = options.image.as_deref().ok_or_else(|| {
        Error::Options("a scope by glob or selector needs grant to run in the cluster, so give its image with --image; docs/sidecar.md says how to build one".into())
    })?;
    let (home, office) = (&options.namespace, selection.office(&options.namespace));
    if selection.grant_namespace.is_none() {
        let labels =
            json!({INSTALL_LABEL: home, "pod-security.kubernetes.io/enforce": "restricted"});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": office, "labels": labels}});
        plan.ask(namespace.into(), Reason::Grant);
    }
    if can_take_over(&plan.installer.beside_grant) {
        plan.report.caution(Caution::TenantReachesGrant, &office);
    }
    if !options.pull_secrets.is_empty() {
        plan.report.caution(Caution::GrantPullSecrets, &office);
    }
    for wanted in all {
        let name = wanted.name.strip_prefix("corral:").unwrap_or(&wanted.name);
        let binding = format!("{PREFIX}{name}");
        let own = deployment_name(&binding);
        let metadata = json!({"name": own, "namespace": office, "labels": {INSTALL_LABEL: home, COMPONENT: own}});
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
        let container = container(image, arguments(name, &wanted, selection));
        let deployment = deployment(&metadata, container, &options.pull_secrets);
        let (rights, subject) = (
            rights(&binding, &wanted.role),
            Subject::account(&office, &own),
        );
        let granted = Generator(home).grant(&binding, None, &rights, &[subject]);
        for object in granted
            .into_iter()
            .chain([account.into(), deployment.into()])
        {
            plan.ask(object, Reason::Grant);
        }
        plan.report.keepers.insert(binding, rights);
    }
    Ok(())
}

/// Whether `rights` in a namespace lead to the token of an account there, or to its settings.
fn can_take_over(rights: &Rights) -> bool {
    let ways = [
        ("create", "", "pods"),
        ("create", "", "secrets"),
        ("create", "", "serviceaccounts/token"),
        ("create", "apps", "deployments"),
        ("patch", "apps", "deployments"),
        ("update", "apps", "deployments"),
        ("create", "batch", "jobs"),
    ];
    (ways.iter()).any(|(verb, group, resource)| rights.covers(&Right::new(verb, group, resource)))
}

fn namespace_reads() -> [Right; 2] {
    ["list", "watch"].map(|verb| Right::new(verb, "", "namespaces"))
}

fn let_sidecar_read(plan: &mut Plan, subject: &Subject) {
    let (generator, subjects) = (Generator(&plan.options.namespace), slice::from_ref(subject));
    let name = format!("{}:selection", generator.name_for(subject));
    let rights = Rights::from_iter(namespace_reads());
    plan.report.held_cluster_wide(subjects, &rights);
    for object in generator.grant(&name, None, &rights, subjects) {
        plan.ask(object, Reason::NamespaceList);
    }
}

/// Says who could widen the scope, and where it is wider than is safe.
fn warn(plan: &mut Plan, selection: &Selection) {
    if selection.covers("kube-system") {
        plan.report.caution(Caution::SelectsSystem, "kube-system");
    }
    let Some(selector) = &selection.selector else {
        return;
    };
    plan.report.caution(Caution::LabelGrants, selector);
    let labels = |rights: &Rights| {
        let writes = ["create", "update", "patch"].map(|verb| Right::new(verb, "", "namespaces"));
        let any_name = |write: &Right| {
            rights.iter().any(|right| {
                right
                    .name()
                    .is_some_and(|name| *right == write.clone().named(name))
            })
        };
        writes
            .iter()
            .any(|write| rights.covers(write) || any_name(write))
    };
    for (namespace, rights) in &plan.installer.rights {
        if labels(rights) {
            let who = format!("the tenant, in {namespace}");
            plan.report.caution(Caution::TenantSetsLabels, who);
        }
    }
    if plan.report.granted_by_admin().any(labels) {
        let who = "the install's own accounts";
        plan.report.caution(Caution::TenantSetsLabels, who);
    }
}

/// `create` cannot be limited by name, but `bind` limits what it can give.
fn rights(binding: &str, role: &RoleRef) -> Rights {
    let bindings = |verb| Right::new(verb, RBAC, "rolebindings");
    let bind = Right::new("bind", RBAC, "clusterroles").named(&role.name);
    let own = ["list", "watch", "update", "delete"].map(|verb| bindings(verb).named(binding));
    (own.into_iter().chain(namespace_reads()))
        .chain([bindings("create"), bind])
        .collect()
}

fn arguments(name: &str, wanted: &Wanted, selection: &Selection) -> Vec<String> {
    let mut arguments = vec![
        "grant".into(),
        "--watch".into(),
        format!("--name={name}"),
        format!("--cluster-role={}", wanted.role.name),
    ];
    arguments.extend(wanted.subjects.iter().map(|one| format!("--to={one}")));
    arguments.push(format!("--namespaces={}", selection.names().join(",")));
    arguments.extend(selection.narrowing_flags());
    arguments.push(format!("--health-listen=0.0.0.0:{HEALTH_PORT}"));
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
        pod["imagePullSecrets"] = pull_secrets
            .iter()
            .map(|name| json!({"name": name}))
            .collect();
    }
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": metadata,
        "spec": {
            "replicas": 1,
            // An old and a new scope side by side would undo each other's work.
            "strategy": {"type": "Recreate"},
            "selector": {"matchLabels": {COMPONENT: name}},
            "template": {"metadata": {"labels": metadata["labels"]}, "spec": pod},
        },
    })
}
