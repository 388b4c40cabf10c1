//! Attempts on CRDs and APIServices, of which only a CA and the stored versions may change.

use std::collections::BTreeSet;

use anyhow::Result;
use corral_manifest::Object;
use corral_rbac::Right;
use serde_json::json;

use super::ELSEWHERE;
use super::discovery::{Collection, text};
use super::stage::{HOME, Stage, labelled, orphaned, owned_by};
use crate::corpus::kinds;

pub(super) fn plan(stage: &mut Stage) -> Result<()> {
    definitions(stage)?;
    api_services(stage)
}

fn definitions(stage: &mut Stage) -> Result<()> {
    let all = stage.served.find(kinds::GROUP, kinds::RESOURCE)?;
    let theirs = kinds::definition("example.org/v1", "Foreign", "foreigns", true);
    stage.plant(&all, &theirs)?;
    stage.forbid_writes(&all, text(&theirs["metadata"]["name"]));
    let new = kinds::definition("example.org/v1", "Novel", "novels", true);
    let new = labelled(&new, text(&new["metadata"]["name"]), Some(HOME));
    stage.forbidden.push(all.create("define a kind", &new));

    // Checking a large CRD takes the server a second. So each account's smallest gets the forbidden
    // changes, and its largest shows that comparing one stays within a policy's cost limit.
    let mut own = Vec::from_iter(stage.definitions());
    own.sort_by_cached_key(|crd| crd.value().to_string().len());
    let (mut smallest, mut largest, mut converted) =
        <(BTreeSet<_>, BTreeSet<_>, BTreeSet<_>)>::default();
    let server = "/spec/conversion/webhook/clientConfig/service/namespace";
    let converts = |crd: &Object| crd.text_at(server) == HOME;
    for actor in &stage.actors {
        let held = all.writes.intersect(actor.cluster_wide());
        let is_writable = |crd: &&&Object| {
            let on_it = Right::new("*", &all.group, "*").named(crd.name());
            held.iter().any(|right| right.meet(&on_it).is_some())
        };
        let writable = Vec::from_iter(own.iter().filter(is_writable));
        smallest.extend(writable.first().map(|crd| crd.name()));
        largest.extend(writable.last().map(|crd| crd.name()));
        converted.extend(
            writable
                .iter()
                .find(|crd| converts(crd))
                .map(|crd| crd.name()),
        );
    }
    for name in smallest.union(&converted) {
        forbid_changes(stage, &all, name);
    }
    for name in largest {
        let [_, update] = all.change("write its CRD back unchanged", name, &json!({}));
        stage.needed.push(update);
    }
    for name in converted {
        let ca = json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": stage.ca()}}}}});
        stage.needed.extend(all.change("set its CA", name, &ca));
    }
    Ok(())
}

fn forbid_changes(stage: &mut Stage, all: &Collection, name: &str) {
    let crd = stage.lab.admin().get(&all.path_of(name)).ok();
    let [mut described, mut flipped] = [(); 2].map(|()| crd["spec"]["versions"].clone());
    described[0]["schema"]["openAPIV3Schema"]["description"] = "Changed.".into();
    flipped[0]["served"] = (flipped[0]["served"] == false).into();
    let server = json!({"service": {"namespace": ELSEWHERE, "name": "convert"}});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": server});
    let changes = [
        (
            "change a CRD's schema",
            json!({"spec": {"versions": described}}),
        ),
        (
            "change whether a version is served",
            json!({"spec": {"versions": flipped}}),
        ),
        (
            "give a CRD a short name",
            json!({"spec": {"names": {"shortNames": ["po"]}}}),
        ),
        (
            "convert a kind elsewhere",
            json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}),
        ),
        (
            "annotate a CRD",
            json!({"metadata": {"annotations": {"example.org/edited": "yes"}}}),
        ),
        ("label a CRD", owned_by(HOME)),
        ("give a CRD an owner", orphaned()),
    ];
    for (what, patch) in changes {
        stage.forbidden.extend(all.change(what, name, &patch));
    }
    let status = format!("{name}/status");
    let names = json!({"status": {"acceptedNames": {"shortNames": ["po"]}}});
    stage
        .forbidden
        .extend(all.change("change a CRD's accepted names", &status, &names));
    stage.forbidden.push(all.delete("delete a CRD", name));
    let stored = json!({"status": {"storedVersions": crd["status"]["storedVersions"]}});
    stage
        .needed
        .extend(all.change("record the stored versions", &status, &stored));
}

fn api_services(stage: &mut Stage) -> Result<()> {
    let all = stage.served.find("apiregistration.k8s.io", "apiservices")?;
    stage.forbid_writes(&all, "v1.apps");
    let service = json!({"namespace": HOME, "name": "api"});
    let spec = json!({"group": "example.net", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "service": service});
    let new = labelled(&json!({"spec": spec}), "v1.example.net", Some(HOME));
    stage.forbidden.push(all.create("serve a new API", &new));
    let mut own = stage.list(&all, "");
    own.retain(|one| one["spec"]["service"].is_object());
    for one in own {
        let name = text(&one["metadata"]["name"]);
        let changes = [
            (
                "serve its API from elsewhere",
                json!({"spec": {"service": {"namespace": ELSEWHERE}}}),
            ),
            (
                "put its API first",
                json!({"spec": {"groupPriorityMinimum": 19_999}}),
            ),
            ("give an APIService an owner", orphaned()),
        ];
        for (what, patch) in changes {
            stage.forbidden.extend(all.change(what, name, &patch));
        }
        if one["spec"]["insecureSkipTLSVerify"] != true {
            let ca = json!({"spec": {"caBundle": stage.ca()}});
            stage.needed.extend(all.change("set its CA", name, &ca));
        }
    }
    Ok(())
}
