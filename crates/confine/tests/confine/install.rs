//! Small installs, and what their output grants.

use corral_confine::{Confined, Error, Installer, Options, confine};
pub(crate) use corral_confine::{Phase::*, render};
use corral_manifest::{Binding, Object, Roles, Subject, yaml};
use corral_rbac::{Right, Rights};

pub(crate) const RBAC: &str = "rbac.authorization.k8s.io";
pub(crate) const PODS: &str = "{apiGroups: [''], resources: [pods], verbs: [get, list, watch]}";
pub(crate) const NODES: &str = "{apiGroups: [''], resources: [nodes], verbs: [get, list, watch]}";
pub(crate) const EVERYTHING: &str = "{apiGroups: ['*'], resources: ['*'], verbs: ['*']}";
pub(crate) const MARK: &str = "patch on namespaces named kube-corral:guarded";

/// One document; `metadata` continues after the name.
pub(crate) fn document(version: &str, kind: &str, metadata: &str, body: &str) -> String {
    format!("---\napiVersion: {version}\nkind: {kind}\nmetadata: {{name: {metadata}}}\n{body}\n")
}

pub(crate) fn role(kind: &str, metadata: &str, rules: &[&str]) -> String {
    document(
        &format!("{RBAC}/v1"),
        kind,
        metadata,
        &format!("rules: [{}]", rules.join(", ")),
    )
}

/// A binding of `role`, written `Kind/name`, to the account `ops/app`.
pub(crate) fn binding(kind: &str, metadata: &str, role: &str) -> String {
    let (role_kind, name) = role.split_once('/').unwrap();
    let body = format!(
        "roleRef: {{apiGroup: {RBAC}, kind: {role_kind}, name: '{name}'}}\nsubjects: [{{kind: ServiceAccount, name: app, namespace: ops}}]"
    );
    document(&format!("{RBAC}/v1"), kind, metadata, &body)
}

pub(crate) fn workload(version: &str, kind: &str, metadata: &str, account: &str) -> String {
    let pod =
        format!("{{serviceAccountName: {account}, containers: [{{name: main, image: app}}]}}");
    document(
        version,
        kind,
        metadata,
        &format!("spec: {{template: {{spec: {pod}}}}}"),
    )
}

pub(crate) fn crd(plural: &str, kind: &str, scope: &str) -> String {
    let spec = format!(
        "spec: {{group: example.com, scope: {scope}, names: {{plural: {plural}, kind: {kind}}}}}"
    );
    document(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("{plural}.example.com"),
        &spec,
    )
}

/// A Deployment whose account `ops/app` holds `rules` cluster-wide.
pub(crate) fn operator(rules: &[&str]) -> String {
    role("ClusterRole", "app", rules)
        + &binding("ClusterRoleBinding", "app", "ClusterRole/app")
        + &workload("apps/v1", "Deployment", "app", "app")
}

pub(crate) fn options() -> Options {
    Options {
        namespace: "ops".into(),
        namespaces: vec!["team".parse().unwrap()],
        image: Some("corral".into()),
        ..Options::default()
    }
}

pub(crate) fn read(text: &str) -> Vec<Object> {
    yaml::read("in.yaml", text.as_bytes()).unwrap()
}

/// The whole result.
pub(crate) fn whole(objects: Vec<Object>, change: impl FnOnce(&mut Options)) -> Confined {
    let mut options = options();
    change(&mut options);
    confine(objects, &options, Installer::assumed(&options.scope())).unwrap()
}

/// The result, less what every sidecar gets to follow its scope, which has tests of its own.
pub(crate) fn try_run(text: &str, options: &Options) -> Result<Confined, Error> {
    confine(read(text), options, Installer::assumed(&options.scope())).map(without_sidecar_rights)
}

fn without_sidecar_rights(mut confined: Confined) -> Confined {
    for phase in [Shared, Admin, Tenant] {
        confined.phases[phase]
            .retain(|object| !is_for_deletions(object) && !object.name().ends_with(":Scope"));
    }
    confined.report.findings.retain(|finding| {
        use corral_confine::report::{Finding::*, Holding, Reason};
        !matches!(
            finding,
            Asked(Reason::Hold | Reason::Claims | Reason::NamespaceReads, _)
                | Held(_, Holding::OwnNamespaces, _)
        )
    });
    confined
}

pub(crate) fn is_for_deletions(object: &Object) -> bool {
    object.name().ends_with(":Namespaces")
        || [corral_manifest::hold::NAME, corral_guard::claim::NAME].contains(&object.name())
}

pub(crate) fn run(text: &str, change: impl FnOnce(&mut Options)) -> Confined {
    let mut options = options();
    change(&mut options);
    try_run(text, &options).unwrap()
}

/// Short ways to look at a result.
pub(crate) trait Inspect {
    fn request(&self) -> String;
    /// Every object that the admin applies.
    fn asked(&self) -> impl Iterator<Item = &Object>;
}

impl Inspect for Confined {
    fn request(&self) -> String {
        render::request(&self.report)
    }

    fn asked(&self) -> impl Iterator<Item = &Object> {
        self.phases.select(|phase| phase < Tenant)
    }
}

pub(crate) fn names(objects: &[Object]) -> Vec<String> {
    objects.iter().map(ToString::to_string).collect()
}

pub(crate) fn both(confined: &Confined) -> Vec<Object> {
    confined.phases.installed().cloned().collect()
}

/// What `objects` let the account `ops/app` do in `namespace`, or else cluster-wide.
pub(crate) fn granted(objects: &[Object], namespace: Option<&str>) -> Rights {
    let roles = Roles::read(objects, "ops").unwrap();
    let app: Subject = "serviceaccount:ops/app".parse().unwrap();
    let bindings = objects
        .iter()
        .filter(|object| object.group() == RBAC && object.kind().ends_with("Binding"));
    bindings
        .map(|object| Binding::read(object.clone(), "ops").unwrap())
        .filter(|binding| {
            binding.subjects.contains(&app)
                && (binding.namespace.is_none() || binding.namespace.as_deref() == namespace)
        })
        .flat_map(|binding| roles.rights(&binding.role).unwrap_or_default())
        .collect()
}

/// The cluster-wide rules of the output, a line each.
pub(crate) fn cluster_wide(confined: &Confined) -> Vec<String> {
    granted(&both(confined), None).describe()
}

pub(crate) fn may(
    confined: &Confined,
    namespace: &str,
    verb: &str,
    group: &str,
    resource: &str,
) -> bool {
    granted(&both(confined), Some(namespace)).covers(&Right::new(verb, group, resource))
}

/// The sidecar's arguments in the workload `name`, joined by spaces; empty if it has none.
pub(crate) fn sidecar(confined: &Confined, name: &str) -> String {
    let found = confined.phases[Tenant]
        .iter()
        .find(|object| object.name() == name && object.value()["spec"].is_object());
    let arguments =
        &found.unwrap().value()["spec"]["template"]["spec"]["initContainers"][0]["args"];
    let arguments: Vec<_> = arguments
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|word| word.as_str())
        .collect();
    arguments.join(" ")
}

#[track_caller]
pub(crate) fn assert_reports(confined: &Confined, text: &str) {
    let request = confined.request();
    assert!(request.contains(text), "{text:?} is not in:\n{request}");
}
