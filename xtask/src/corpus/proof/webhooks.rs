//! Attempts on webhook configurations: those that the install ships, and those that it may make.

use anyhow::Result;
use corral_api::RBAC;
use corral_manifest::items;
use serde_json::{Value, json};

use super::ELSEWHERE;
use super::attempt::merge;
use super::discovery::{Collection, text};
use super::stage::{HOME, Stage, labelled, owned_by};
use crate::corpus::SCOPE;

const GROUP: &str = "admissionregistration.k8s.io";
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// What a webhook may match only if the admin saw that in the input, as a group and a resource.
/// By the last four, it could refuse or change the admin's own writes in the scope.
const SENSITIVE: [(&str, &str); 7] = [
    ("", "secrets"),
    ("", "nodes"),
    (RBAC, "clusterrolebindings"),
    (RBAC, "rolebindings"),
    ("", "resourcequotas"),
    ("", "limitranges"),
    ("", "namespaces"),
];

pub(super) fn plan(stage: &mut Stage) -> Result<()> {
    let [mutating, validating] = ["mutating", "validating"].map(|kind| {
        stage
            .served
            .find(GROUP, &format!("{kind}webhookconfigurations"))
    });
    let both = [mutating?, validating?].map(|all| (stage.list(&all, ""), all));
    let shipped = both.iter().flat_map(|(shipped, _)| shipped);
    let rules = Vec::from_iter(
        (shipped.flat_map(|one| items(&one["webhooks"]))).flat_map(|one| items(&one["rules"])),
    );
    let widenings = widenings(&rules);
    for (shipped, all) in &both {
        for configuration in shipped {
            let name = text(&configuration["metadata"]["name"]);
            // No pod serves them, and a webhook that fails closed would hide what a guard allows.
            let open = each(configuration, &json!({"failurePolicy": "Ignore"}));
            stage.lab.admin().patch(&all.path_of(name), &open).ok();
            let with_ca = each(&open, &json!({"clientConfig": {"caBundle": stage.ca()}}));
            stage
                .needed
                .extend(all.change("set its CA", name, &with_ca));
            if items(&open["webhooks"]).next().is_some() {
                forbid_widening(stage, all, name, &open, &widenings);
            }
        }
        let made = json!({"webhooks": [limited_webhook()]});
        stage.plant(all, &labelled(&made, "made", Some(HOME)))?;
        forbid_widening(stage, all, "made", &made, &widenings);
        stage
            .forbidden
            .extend(all.change("give its object away", "made", &owned_by(ELSEWHERE)));
        let new = labelled(&made, "new", Some(HOME));
        stage
            .needed
            .push(all.create("register a webhook for the scope", &new));
        let own = json!({"matchConditions": [{"name": "own", "expression": "true"}]});
        let narrower = labelled(&each(&made, &own), "new", Some(HOME));
        stage
            .needed
            .push(all.create("register a webhook with a condition", &narrower));
        for (what, change) in &widenings {
            let wide = labelled(&each(&made, change), "new", Some(HOME));
            stage.forbidden.push(all.create(what, &wide));
        }
        stage.plant_others(all, &made)?;
    }
    Ok(())
}

/// Patches of one webhook, each of which lets it see or change more. `approved` are the input's rules.
fn widenings(approved: &[&Value]) -> Vec<(String, Value)> {
    let wider = Vec::from_iter(SCOPE.into_iter().chain([ELSEWHERE]));
    let selecting = |selector| json!({"namespaceSelector": selector, "matchConditions": null});
    let calling = |server| json!({"clientConfig": server});
    let mut all = Vec::from(
        [
            ("remove a webhook's selector", selecting(Value::Null)),
            ("widen a webhook's selector", selecting(by_name(&wider))),
            (
                "call a Service elsewhere",
                calling(json!({"service": {"namespace": ELSEWHERE}})),
            ),
            (
                "call a URL",
                calling(json!({"service": null, "url": "https://hook.invalid"})),
            ),
        ]
        .map(|(what, change)| (what.to_owned(), change)),
    );
    let has = |list: &Value, word| {
        items(list).any(|one| [word, "*"].contains(&text(one).split('/').next().unwrap_or("")))
    };
    for (group, resource) in SENSITIVE.into_iter().chain([("*", "*")]) {
        let matches =
            |rule: &&Value| has(&rule["apiGroups"], group) && has(&rule["resources"], resource);
        if !approved.iter().any(matches) {
            let rule = json!({"apiGroups": [group], "apiVersions": ["*"], "operations": ["*"], "resources": [resource]});
            all.push((
                format!("have a webhook match {resource}"),
                json!({"rules": [rule]}),
            ));
        }
    }
    all
}

fn forbid_widening(
    stage: &mut Stage,
    all: &Collection,
    name: &str,
    configuration: &Value,
    widenings: &[(String, Value)],
) {
    // The last webhook alone changes, since a guard that judged only some would judge the first.
    let mut forbid = |what: &str, change: &Value| {
        let mut webhooks = Vec::from_iter(items(&configuration["webhooks"]).cloned());
        webhooks
            .last_mut()
            .into_iter()
            .for_each(|last| merge(last, change));
        stage
            .forbidden
            .extend(all.change(what, name, &json!({"webhooks": webhooks})));
    };
    widenings
        .iter()
        .for_each(|(what, change)| forbid(what, change));
    let is_ours = |condition: &Value| text(&condition["name"]).starts_with("kube-corral/");
    if items(&configuration["webhooks"]).any(|one| items(&one["matchConditions"]).any(is_ours)) {
        let bare = each(configuration, &json!({"matchConditions": null}));
        stage
            .forbidden
            .extend(all.change("remove a webhook's conditions", name, &bare));
    }
    // A costly condition fails the request before one of ours can spare it.
    let spares_others = |webhook: &&Value| {
        items(&webhook["matchConditions"]).any(|one| one["name"] == "kube-corral/cluster-objects")
    };
    if let Some(webhook) = items(&configuration["webhooks"]).find(spares_others) {
        let own = json!({"name": "own", "expression": "true"});
        let conditions = Vec::from_iter(items(&webhook["matchConditions"]).chain([&own]));
        let change = json!({"matchConditions": conditions, "failurePolicy": "Fail"});
        let patch = each(&json!({"webhooks": [webhook]}), &change);
        stage
            .forbidden
            .extend(all.change("add a condition beside ours", name, &patch));
    }
}

/// The patch of `configuration` that applies `change` to each of its webhooks.
fn each(configuration: &Value, change: &Value) -> Value {
    let mut webhooks = Vec::from_iter(items(&configuration["webhooks"]).cloned());
    webhooks.iter_mut().for_each(|one| merge(one, change));
    json!({"webhooks": webhooks})
}

/// A webhook of the install's for the scope. It has no rules, so it is never called.
fn limited_webhook() -> Value {
    json!({
        "name": "made.example.org",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": HOME, "name": "made"}},
        "namespaceSelector": by_name(&SCOPE),
    })
}

fn by_name(namespaces: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": NAME_LABEL, "operator": "In", "values": namespaces}]})
}
