//! What a CSV says of where it runs. A confined one never supports AllNamespaces, under which OLM
//! would grant its `permissions` cluster-wide and leave its list of targets empty.

use corral_manifest::csv::{self, TARGETS};
use corral_manifest::{Object, items, items_mut, sidecar};
use serde_json::{Value, json};

use crate::{Error, Options, outcome::Outcome, report::Caution};

const ALL: &str = "AllNamespaces";
/// The first release that runs a native sidecar without a feature gate.
const SIDECAR_MINOR: u32 = 29;

/// Refuses a CSV that OLM would not install for the scope.
pub(super) fn check(csv: &Object, options: &Options) -> Result<(), Error> {
    let converts = |(_, definition): &(usize, &Value)| {
        let crds = definition["conversionCRDs"].as_array();
        definition["type"] == "ConversionWebhook" || crds.is_some_and(|crds| !crds.is_empty())
    };
    if let Some((index, _)) = definitions(csv).find(converts) {
        let cause = "it has a conversion webhook, which OLM installs only for AllNamespaces, so it can't be confined; --cluster-wide with --rules or --aggregate still makes its rights smaller";
        let at = format!("/spec/webhookdefinitions/{index}");
        return Err(Error::at(csv, &at, cause));
    }
    let several = (options.scope().len() > 1).then_some("MultiNamespace");
    let mut needed = ["OwnNamespace"].into_iter().chain(several);
    match needed.find(|mode| !csv::supports(csv, mode) && !csv::supports(csv, ALL)) {
        Some(mode) => {
            let cause = format!(
                "this scope needs the install mode {mode} or {ALL}, and it supports neither; with --cluster-wide, --rules and --aggregate leave its modes alone"
            );
            Err(Error::at(csv, "/spec/installModes", &cause))
        }
        None => Ok(()),
    }
}

/// Turns AllNamespaces off and the other modes on, and declares what the sidecar needs.
pub(super) fn narrow(mut csv: Object, options: &Options) -> (Object, Outcome) {
    let mut out = Outcome::default();
    let was_global = csv::supports(&csv, ALL);
    let takes_lists = csv::supports(&csv, "MultiNamespace");
    csv.edit(|csv| {
        let spec = &mut csv["spec"];
        if was_global {
            let modes = ["OwnNamespace", "SingleNamespace", "MultiNamespace", ALL];
            let modes = modes.map(|mode| json!({"supported": mode != ALL, "type": mode}));
            spec["installModes"] = json!(modes);
        }
        let mut injected = false;
        let deployments = spec.pointer_mut("/install/spec/deployments");
        for entry in items_mut(deployments) {
            if was_global && !takes_lists && reads_targets(entry) {
                let name = entry["name"].as_str().unwrap_or_default();
                out.warn(Caution::ReadsTargets, name);
            }
            injected |= sidecar::is_injected(entry);
        }
        if injected {
            declare_sidecar(spec, options);
        }
    });
    (csv, out)
}

/// Whether a deployment takes its namespaces from OLM. Behind the sidecar it is told to watch them
/// all, as it was built to: it may not understand a list.
fn reads_targets(entry: &mut Value) -> bool {
    let (injected, mut found) = (sidecar::is_injected(entry), false);
    let field = format!("metadata.annotations['{TARGETS}']");
    for container in items_mut(entry.pointer_mut("/spec/template/spec/containers")) {
        for variable in items_mut(container.get_mut("env")) {
            if injected && variable["valueFrom"]["fieldRef"]["fieldPath"] == field {
                *variable = json!({"name": variable["name"], "value": ""});
                found = true;
            }
        }
    }
    found
}

fn declare_sidecar(spec: &mut Value, options: &Options) {
    let minor = spec["minKubeVersion"].as_str().and_then(|version| {
        let minor = version.trim_start_matches('v').split('.').nth(1)?;
        minor.parse::<u32>().ok()
    });
    if minor.is_none_or(|minor| minor < SIDECAR_MINOR) {
        spec["minKubeVersion"] = format!("1.{SIDECAR_MINOR}.0").into();
    }
    // Disconnected clusters mirror the images that are listed here.
    if let Some(Value::Array(images)) = spec.get_mut("relatedImages") {
        images.retain(|image| image["name"] != sidecar::NAME);
        images.push(json!({"image": options.image, "name": sidecar::NAME}));
    }
}

/// The CSV's webhooks, each with its index.
pub(super) fn definitions(csv: &Object) -> impl Iterator<Item = (usize, &Value)> {
    items(&csv.value()["spec"]["webhookdefinitions"]).enumerate()
}
