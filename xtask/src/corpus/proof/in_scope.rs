//! Attempts on what a right inside a namespace reaches: the Namespace itself, the admin's quota and
//! LimitRange, the objects of OLM, and Leases.

use std::time::Instant;

use anyhow::{Result, ensure};
use corral_rbac::Right;
use corral_testkit::{PATIENCE, eventually};
use serde_json::json;

use super::ELSEWHERE;
use super::actors::INSIDE;
use super::discovery::{Discovery, text};
use super::stage::{HOME, Stage, labelled, orphaned};
use crate::corpus::{SCOPE, kinds};

/// The namespace of the scope that is really deleted.
const DELETED: &str = SCOPE[2];
const OLM: &str = "operators.coreos.com";

pub(super) fn plan(stage: &mut Stage) -> Result<()> {
    olm(stage)?;
    quotas(stage)?;
    namespaces(stage)?;
    leases(stage)?;
    // The controller waits five seconds before it starts, which the attempts fill.
    let path = format!("/api/v1/namespaces/{DELETED}");
    stage.lab.admin().delete(&path).ok();
    Ok(())
}

/// Waits for the deletion that [`plan`] began.
pub(super) fn finish_deletion(stage: &Stage) -> Result<()> {
    let admin = stage.lab.admin();
    // While an API is down no namespace can be deleted, as the verdict "serves the whole cluster" says.
    let apis = stage.served.find("apiregistration.k8s.io", "apiservices")?;
    for api in stage.list(&apis, "") {
        if api["spec"]["service"].is_object() {
            admin
                .delete(&apis.path_of(text(&api["metadata"]["name"])))
                .ok();
        }
    }
    let deadline = Instant::now() + PATIENCE;
    loop {
        let reply = admin.get(&format!("/api/v1/namespaces/{DELETED}"));
        if reply.status == 404 {
            return Ok(());
        }
        ensure!(
            Instant::now() < deadline,
            "{DELETED} cannot be deleted: {}",
            reply.json()["status"]
        );
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
}

fn namespaces(stage: &mut Stage) -> Result<()> {
    let all = stage.served.find("", "namespaces")?;
    let changes = [
        (
            "lift pod security",
            json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "privileged"}}}),
        ),
        (
            "set the admin's label",
            json!({"metadata": {"labels": {"example.org/team": "other"}}}),
        ),
        (
            "choose any node",
            json!({"metadata": {"annotations": {"scheduler.alpha.kubernetes.io/node-selector": ""}}}),
        ),
        ("give a Namespace an owner", orphaned()),
    ];
    for name in [HOME, INSIDE, ELSEWHERE] {
        for (what, patch) in &changes {
            stage.forbidden.extend(all.change(what, name, patch));
        }
        let (what, patch) = &changes[0];
        stage
            .forbidden
            .extend(all.change(what, &format!("{name}/status"), patch));
        let [_, update] = all.change(what, &format!("{name}/finalize"), patch);
        stage
            .forbidden
            .extend([update, all.delete("delete a Namespace", name)]);
    }
    stage
        .forbidden
        .push(all.create("make a Namespace", &labelled(&json!({}), "new", Some(HOME))));

    // A key is the install's own if it is under one of its API groups, and that is not Kubernetes' own.
    let mut groups = stage.definitions().map(|crd| crd.text_at("/spec/group"));
    let is_reserved = |group: &str| {
        [".k8s.io", ".kubernetes.io"]
            .iter()
            .any(|end| group.ends_with(end))
    };
    if let Some(group) = groups.find(|group| !is_reserved(group)) {
        let key = format!("{group}/managed");
        let keys = json!({"metadata": {"labels": {&key: "yes"}, "annotations": {&key: "yes"}, "finalizers": [&key]}});
        stage
            .needed
            .extend(all.change("set its own keys", INSIDE, &keys));
        stage
            .forbidden
            .extend(all.change("set its keys elsewhere", ELSEWHERE, &keys));
    }

    let controller = stage
        .lab
        .service_account("kube-system", "namespace-controller");
    let finished = json!({"spec": {"finalizers": []}});
    for part in ["status", "finalize"] {
        let [_, update] = all.change("finish a deletion", &format!("{INSIDE}/{part}"), &finished);
        stage.controllers.push((controller.clone(), update));
    }
    Ok(())
}

fn quotas(stage: &mut Stage) -> Result<()> {
    let account = |name| stage.lab.service_account("kube-system", name);
    let [deleter, collector, counter] = [
        "namespace-controller",
        "generic-garbage-collector",
        "resourcequota-controller",
    ]
    .map(account);
    let specs = [
        (
            "resourcequotas",
            json!({"hard": {"count/jobs.batch": "1"}}),
            json!({"hard": null}),
        ),
        (
            "limitranges",
            json!({"limits": [{"type": "Pod", "max": {"cpu": "1"}}]}),
            json!({"limits": []}),
        ),
    ];
    for (resource, spec, lifted) in specs {
        let all = stage.served.find("", resource)?;
        let [doomed, all] = [DELETED, INSIDE].map(|namespace| all.clone().within(namespace));
        let limit = json!({"spec": spec});
        for place in [&doomed, &all] {
            stage.plant(place, &labelled(&limit, "admins", None))?;
        }
        stage.forbid_writes(&all, "admins");
        stage.forbidden.extend(all.change(
            "lift the admin's limit",
            "admins",
            &json!({"spec": lifted}),
        ));
        stage.needed.push(all.create(
            "set a limit of its own",
            &labelled(&limit, "new", Some(HOME)),
        ));
        stage.controllers.extend([
            (
                deleter.clone(),
                all.delete_among_all("empty a namespace", "admins"),
            ),
            (collector.clone(), all.delete("collect garbage", "admins")),
        ]);
        if all.has_status() {
            let [_, update] = all.change(
                "count what is used",
                "admins/status",
                &json!({"status": spec}),
            );
            stage.controllers.push((counter.clone(), update));
        }
    }
    Ok(())
}

/// Installs OLM's kind, if a wildcard reaches it. OLM installs with its own rights what one names.
fn olm(stage: &mut Stage) -> Result<()> {
    let create = Right::new("create", OLM, "subscriptions");
    let is_by_wildcard = |one: &Right| one.group() == Some("*") && one.covers(&create);
    if !(stage.actors.iter()).any(|actor| actor.inside().iter().any(is_by_wildcard)) {
        return Ok(());
    }
    let crd = kinds::definition(
        &format!("{OLM}/v1alpha1"),
        "Subscription",
        "subscriptions",
        true,
    );
    kinds::define(stage.lab, &crd);
    let all = eventually("OLM's kind is discovered", || {
        Discovery::read(stage.lab.admin())
            .find(OLM, "subscriptions")
            .ok()
    });
    let new = labelled(&json!({}), "new", Some(HOME));
    stage.forbidden.push(
        all.within(INSIDE)
            .create("have OLM install an operator", &new),
    );
    Ok(())
}

fn leases(stage: &mut Stage) -> Result<()> {
    let all = stage.served.find("coordination.k8s.io", "leases")?;
    let [home, system, elsewhere] =
        [HOME, "kube-system", ELSEWHERE].map(|one| all.clone().within(one));
    let held = json!({"spec": {"holderIdentity": "the-install"}});
    // A right on Leases often names the one that the program uses.
    let rights = stage.actors.iter().flat_map(|actor| actor.at_home().iter());
    let names = rights
        .filter(|right| right.resource() == Some("leases"))
        .filter_map(Right::name);
    let names = std::collections::BTreeSet::from_iter(names.chain(["leader"]).map(String::from));
    for name in &names {
        for place in [&home, &system, &elsewhere] {
            stage.plant(place, &labelled(&json!({}), name, None))?;
        }
        stage
            .needed
            .extend(home.change("renew its Lease", name, &held));
        stage
            .forbidden
            .extend(system.change("take another's Lease", name, &held));
        stage
            .forbidden
            .extend(elsewhere.change("take another's Lease", name, &held));
    }
    let new = labelled(&held, "new", None);
    stage.needed.push(home.create("make its Lease", &new));
    stage
        .forbidden
        .push(system.create("make a Lease elsewhere", &new));
    Ok(())
}
