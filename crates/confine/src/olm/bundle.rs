//! An OLM bundle through the one pipeline. Its CSV is unfolded into the objects that OLM would
//! make, those are confined as any others are, and the result is folded back into the CSV.

use std::collections::BTreeSet;

use corral_api::RBAC;
use corral_manifest::csv::{self, Mode};
use corral_manifest::{Binding, Object, Roles, items};
use corral_rbac::Rights;
use serde_json::json;

use super::{fold::fold, modes};
use crate::context::{ADMISSION, CRDS};
use crate::generate::{self, INSTALL_LABEL};
use crate::passes::effects::{clear_default, is_default, replaces_api};
use crate::report::{
    Caution, Effect, Escape, Finding, Holding, ObjectName, Reason, spare_bindings,
};
use crate::{Confined, Error, Installer, Options, Phase, Phases};
use crate::{extensible, outcome::Outcome, passes::guards, pipeline};

/// Rewrites the manifests of a bundle, of which exactly one is a CSV. In the result, the tenant's
/// phase is the new bundle's manifests, and the admin's is what no bundle can hold. OLM grants the
/// rights, so of `installer` only the catalog counts.
pub fn confine_bundle(
    objects: Vec<Object>,
    options: &Options,
    mut installer: Installer,
) -> Result<Confined, Error> {
    let (csvs, others): (Vec<_>, Vec<_>) = objects.into_iter().partition(csv::is_csv);
    let (csv, home) = (only(csvs)?, &options.namespace);
    options.validate()?;
    check_flags(options)?;
    if let Some(role) = others.iter().find(|role| generate::is_generated(role)) {
        let cause = "this bundle was rewritten already, and its bindings are not in it; confine the original bundle again";
        return Err(Error::at(role, "", cause));
    }
    let mode = if options.cluster_wide {
        Mode::OwnNamespace
    } else {
        modes::check(&csv, options)?;
        Mode::Widest
    };
    let mut parts = csv::unfold(std::slice::from_ref(&csv), home, mode)?;
    parts.extend(webhooks(&csv));
    let roles = parts.iter().filter(|part| part.kind() == "Role");
    let copied: BTreeSet<_> = roles.map(|role| role.name().to_owned()).collect();
    let shipped = (others.iter()).filter_map(|object| as_installed(object, home));
    let input = parts.iter().cloned().chain(shipped).collect();
    // With no rights, the installer is given nothing, and all that is granted is reported.
    for rights in installer.rights.values_mut() {
        *rights = Rights::default();
    }
    let Confined { phases, mut report } = pipeline::run(input, options, installer, Some(&copied))?;
    let rewritten = phases.select(|phase| phase < Phase::Tenant).cloned();
    let (guards, rewritten): (Vec<_>, Vec<_>) = rewritten.partition(guards::is_own);

    let mut out = server_rights(&csv, home)?;
    if options.cluster_wide && csv::supports(&csv, "AllNamespaces") && !copied.is_empty() {
        out.warn(Caution::Promoted, csv.name());
    }
    out.add(effects(&csv));
    let (mut csv, rest) = fold(csv, &parts, rewritten, options);
    let (mut beside, mut admin) = divide(rest, others);
    // Of the other kinds that OLM installs from a bundle, only this one bears on other tenants.
    for class in beside
        .iter_mut()
        .filter(|one| one.kind() == "PriorityClass" && !options.cluster_wide)
    {
        out.warn(Caution::OffersClass, &*class);
        if is_default(class) {
            class.edit(clear_default);
            out.warn(Caution::NotDefault, &*class);
        }
    }
    admin.splice(..0, guards);
    if !options.cluster_wide {
        csv = out.take(modes::narrow(csv, options));
        admin.push(operator_group(options));
        out.warn(Caution::OneOperatorGroup, home);
    }
    for object in &admin {
        out.note(Finding::Asked(reason(object), ObjectName::of(object)));
    }
    let mut phases = Phases::default();
    phases[Phase::Admin] = admin;
    phases[Phase::Tenant] = [csv].into_iter().chain(beside).collect();

    report.findings.retain(holds_under_olm);
    report.findings.extend(out.findings);
    // The parts stood in for the CSV, and never exist under those names.
    spare_bindings(&mut report.findings, parts.iter(), home);
    report.tenant_objects = phases.tenant().len();
    Ok(Confined { phases, report })
}

/// Whether a finding of the pipeline is still true when OLM, and not the admin, applies the objects.
fn holds_under_olm(finding: &Finding) -> bool {
    match finding {
        Finding::Asked(..) | Finding::MovesObjects | Finding::Gain(..) => false,
        Finding::Caution(kind, _) => {
            !matches!(kind, Caution::TenantCannotWriteRbac | Caution::Shared)
        }
        _ => true,
    }
}

/// An object of the bundle that bears on rights, where OLM puts it: in the operator's namespace,
/// whichever it states.
fn as_installed(object: &Object, home: &str) -> Option<Object> {
    match (object.group(), object.kind()) {
        (RBAC, "Role" | "RoleBinding") | ("", "ServiceAccount") => {
            let mut moved = object.clone();
            moved.set_namespace(home);
            Some(moved)
        }
        (RBAC | CRDS, _) => Some(object.clone()),
        _ => None,
    }
}

/// The rights that OLM adds for webhooks and APIs, which no rewrite can take away.
fn server_rights(csv: &Object, home: &str) -> Result<Outcome, Error> {
    let (built_in, mut out) = (Roles::read(&[], home)?, Outcome::default());
    for object in csv::server_bindings(std::slice::from_ref(csv), home)? {
        let binding = Binding::read(object, home)?;
        let rights = built_in.rights(&binding.role).unwrap_or_default();
        if let Some(namespace) = binding.namespace {
            out.hold(&binding.subjects, Holding::InNamespace(namespace), &rights);
        } else {
            out.hold(&binding.subjects, Holding::Before, &rights);
            out.hold(&binding.subjects, Holding::ClusterWide, &rights);
        }
    }
    Ok(out)
}

/// What OLM registers for the whole cluster, whichever namespaces the operator is given.
fn effects(csv: &Object) -> Outcome {
    let mut out = Outcome::default();
    for api in items(&csv.value()["spec"]["apiservicedefinitions"]["owned"]) {
        let [version, group] =
            ["version", "group"].map(|key| api[key].as_str().unwrap_or_default());
        let name = format!("{version}.{group}");
        if replaces_api(group) {
            out.escape(Escape::UnjudgedObject, format!("APIService {name}"), "");
        }
        out.effect(Effect::ApiService, name);
    }
    let converted = modes::definitions(csv).flat_map(|(_, one)| items(&one["conversionCRDs"]));
    for name in converted.filter_map(|name| name.as_str()) {
        out.effect(Effect::Conversion, name);
    }
    out
}

fn only(mut csvs: Vec<Object>) -> Result<Object, Error> {
    if let Some(second) = csvs.get(1) {
        let cause = "a bundle holds one ClusterServiceVersion; confine each version by itself";
        return Err(Error::at(second, "", cause));
    }
    let none = || Error::Options("the bundle holds no ClusterServiceVersion".into());
    csvs.pop().ok_or_else(none)
}

fn check_flags(options: &Options) -> Result<(), Error> {
    let given = options.flags();
    let mut flags = ["--cluster-role", "--delegate-to", "--no-cluster-objects"].into_iter();
    let selection = options.selection().map(|_| "a scope by glob or selector");
    match flags.find(|flag| given.contains(*flag)).or(selection) {
        Some(flag) => Err(Error::Options(format!(
            "{flag} does not apply to a ClusterServiceVersion: OLM grants its rights, not the tenant"
        ))),
        None => Ok(()),
    }
}

/// The CSV's admission webhooks as objects, so that the verdict covers them.
fn webhooks(csv: &Object) -> impl Iterator<Item = Object> {
    let admitting =
        modes::definitions(csv).filter(|(_, definition)| definition["rules"].is_array());
    admitting.map(|(index, definition)| {
        let value = json!({
            "apiVersion": format!("{ADMISSION}/v1"),
            "kind": match definition["type"] == "MutatingAdmissionWebhook" {
                true => "MutatingWebhookConfiguration",
                false => "ValidatingWebhookConfiguration",
            },
            "metadata": {"name": definition["generateName"]},
            "webhooks": [{"rules": definition["rules"], "index": index}],
        });
        csv.part(&format!("/spec/webhookdefinitions/{index}"), value)
    })
}

/// What ships beside the CSV, and what the admin applies. Objects that need no change come from
/// `originals`, so they keep their bytes and gain no namespace.
fn divide(rewritten: Vec<Object>, originals: Vec<Object>) -> (Vec<Object>, Vec<Object>) {
    let is_rbac = |object: &Object| object.group() == RBAC;
    let (rbac, mut beside): (Vec<_>, Vec<_>) = originals.into_iter().partition(is_rbac);
    let mut admin = Vec::new();
    for object in rewritten.into_iter().filter(is_rbac) {
        let same = |original: &&Object| {
            let mut fields = ["kind", "rules", "subjects", "roleRef"].iter();
            original.name() == object.name()
                && fields.all(|field| original.value()[field] == object.value()[field])
        };
        match rbac.iter().find(same) {
            Some(original) => beside.push(original.clone()),
            None if !generate::is_generated(&object) => beside.push(object),
            None if object.kind() == "ClusterRole" && is_extensible(&object) => beside.push(object),
            None => admin.push(object),
        }
    }
    (beside, admin)
}

fn is_extensible(object: &Object) -> bool {
    extensible::stem(object.name()).is_some()
}

fn reason(object: &Object) -> Reason {
    match object.group() {
        RBAC if is_extensible(object) => Reason::Extensible,
        RBAC => Reason::BeyondBundle,
        ADMISSION => Reason::Guard,
        _ => Reason::OperatorGroup,
    }
}

fn operator_group(options: &Options) -> Object {
    let home = &options.namespace;
    let value = json!({
        "apiVersion": "operators.coreos.com/v1",
        "kind": "OperatorGroup",
        "metadata": {"name": format!("corral-{home}"), "namespace": home, "labels": {INSTALL_LABEL: home}},
        "spec": {"targetNamespaces": options.scope()},
    });
    value.into()
}
