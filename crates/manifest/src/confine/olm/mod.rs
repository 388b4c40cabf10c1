//! An OLM bundle through the one pipeline. Its CSV is unfolded into the objects that OLM would
//! make, those are confined as any others are, and the result is folded back into the CSV.

mod fold;
mod modes;

use std::collections::BTreeSet;

use corral_rbac::Rights;
use serde_json::{Value, json};

use self::fold::Folder;
use super::{Confined, Error, Installer, Options, extensible, generate, plan::CRDS};
use crate::{
    Binding, Object, Report, Roles,
    csv::{self, Mode},
    report::{Caution, INSTALL_LABEL, Reason},
    roles::RBAC,
    yaml,
};

/// The annotation in which OLM tells an operator's pods their namespaces, separated by commas.
pub(super) const TARGETS: &str = "olm.targetNamespaces";
const ADMISSION: &str = "admissionregistration.k8s.io";

/// Rewrites the manifests of a bundle, of which exactly one is a CSV. In the result, `tenant` is
/// the new bundle's manifests, and `admin` what no bundle can hold. OLM grants the rights, so of
/// `installer` only the catalog counts.
pub fn confine_bundle(
    objects: Vec<Object>,
    options: &Options,
    mut installer: Installer,
) -> Result<Confined, Error> {
    let (csvs, others): (Vec<_>, Vec<_>) = objects.into_iter().partition(csv::is_csv);
    let csv = only(csvs)?;
    check_flags(options)?;
    if let Some(role) = others.iter().find(|role| generate::is_generated(role)) {
        let cause = "this bundle was rewritten already, and its bindings are not in it; confine the original bundle again";
        return Err(yaml::Error::within(role, "", cause).into());
    }
    let mode = if options.cluster_wide {
        Mode::OwnNamespace
    } else {
        modes::check(&csv, options)?;
        Mode::Widest
    };
    let mut parts = csv::unfold(std::slice::from_ref(&csv), &options.namespace, mode)?;
    parts.extend(webhooks(&csv));
    let roles = parts.iter().filter(|part| part.kind() == "Role");
    let copied: BTreeSet<_> = roles.map(|role| role.name().to_owned()).collect();
    let shipped = (others.iter()).filter_map(|object| as_installed(object, &options.namespace));
    let input = parts.iter().cloned().chain(shipped).collect();
    // With no rights, the installer is given nothing, and all that is granted is reported.
    installer.assumed = false;
    for rights in installer.rights.values_mut() {
        *rights = Rights::default();
    }
    let Confined {
        admin, mut report, ..
    } = super::rewrite(input, options, installer, Some(&copied))?;

    report_servers(&csv, &options.namespace, &mut report)?;

    let mut folder = Folder::new(csv, &parts, &options.namespace);
    let rest = folder.take(admin);
    if options.cluster_wide && csv::supports(folder.csv(), "AllNamespaces") && !copied.is_empty() {
        report.caution(Caution::Promoted, folder.csv().name());
    }
    let mut csv = folder.finish(options.cluster_wide);
    let (beside, mut admin) = divide(rest, others);
    if !options.cluster_wide {
        modes::narrow(&mut csv, options, &mut report);
        admin.push(operator_group(options));
        report.caution(Caution::OneOperatorGroup, &options.namespace);
    }
    let tenant: Vec<_> = [csv].into_iter().chain(beside).collect();
    let asks = admin.iter().map(|object| (object, reason(object)));
    report.make_bundle(tenant.len(), &parts, asks);
    Ok(Confined {
        tenant,
        admin,
        report,
    })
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

/// Records the rights that OLM adds for webhooks and APIs, which no rewrite can take away.
fn report_servers(csv: &Object, home: &str, report: &mut Report) -> Result<(), Error> {
    let built_in = Roles::read(&[], home)?;
    for object in csv::server_bindings(std::slice::from_ref(csv), home)? {
        let binding = Binding::read(object, home)?;
        let rights = built_in.rights(&binding.role).unwrap_or_default();
        if let Some(namespace) = &binding.namespace {
            report.held_in(namespace, &binding.subjects, &rights);
        } else {
            report.held_before(&binding.subjects, &rights);
            report.held_cluster_wide(&binding.subjects, &rights);
        }
    }
    Ok(())
}

fn only(mut csvs: Vec<Object>) -> Result<Object, Error> {
    if let Some(second) = csvs.get(1) {
        let cause = "a bundle holds one ClusterServiceVersion; confine each version by itself";
        return Err(yaml::Error::within(second, "", cause).into());
    }
    let none = || Error::Options("the bundle holds no ClusterServiceVersion".into());
    csvs.pop().ok_or_else(none)
}

fn check_flags(options: &Options) -> Result<(), Error> {
    let flags = [
        ("--cluster-role", options.cluster_role.is_some()),
        ("--delegate-to", options.delegate_to.is_some()),
        ("--no-cluster-objects", options.no_cluster_objects),
        ("a scope by glob or selector", options.selection.is_some()),
    ];
    match flags.iter().find(|(_, given)| *given) {
        Some((flag, _)) => Err(Error::Options(format!(
            "{flag} does not apply to a ClusterServiceVersion: OLM grants its rights, not the tenant"
        ))),
        None => Ok(()),
    }
}

fn definitions(csv: &Object) -> impl Iterator<Item = (usize, &Value)> {
    let all = csv.value()["spec"]["webhookdefinitions"].as_array();
    all.into_iter().flatten().enumerate()
}

/// The CSV's admission webhooks as objects, so that the verdict covers them.
fn webhooks(csv: &Object) -> impl Iterator<Item = Object> {
    let admitting = definitions(csv).filter(|(_, definition)| definition["rules"].is_array());
    admitting.map(|(index, definition)| {
        let value = json!({
            "apiVersion": format!("{ADMISSION}/v1"),
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": definition["generateName"]},
            "webhooks": [{"rules": definition["rules"], "index": index}],
        });
        csv.part(&format!("/spec/webhookdefinitions/{index}"), value)
    })
}

/// What ships beside the CSV, and what the admin applies. Objects that need no change come from
/// `originals`, so they keep their bytes and gain no namespace.
fn divide(rewritten: Vec<Object>, originals: Vec<Object>) -> (Vec<Object>, Vec<Object>) {
    let (rbac, mut beside): (Vec<_>, Vec<_>) = originals
        .into_iter()
        .partition(|object| object.group() == RBAC);
    let mut admin = Vec::new();
    for object in rewritten {
        let same = |original: &&Object| {
            let mut fields = ["kind", "rules", "subjects", "roleRef"].iter();
            original.name() == object.name()
                && fields.all(|field| original.value()[field] == object.value()[field])
        };
        match rbac.iter().find(same) {
            _ if object.group() != RBAC => {}
            Some(original) => beside.push(original.clone()),
            None if !generate::is_generated(&object) => beside.push(object),
            None if object.kind() == "ClusterRole" && is_extensible(&object) => beside.push(object),
            None => admin.push(object),
        }
    }
    (beside, admin)
}

fn is_extensible(object: &Object) -> bool {
    let mut endings = [extensible::AGGREGATE, extensible::BASE].into_iter();
    endings.any(|ending| object.name().ends_with(ending))
}

fn reason(object: &Object) -> Reason {
    match object.group() {
        RBAC if is_extensible(object) => Reason::Extensible,
        RBAC => Reason::BeyondBundle,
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
