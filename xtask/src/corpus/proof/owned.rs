//! Attempts on each cluster-scoped custom kind that an account may write.

use std::{collections::BTreeSet, sync::Mutex};

use anyhow::Result;
use corral_manifest::items;
use corral_rbac::{Catalog, Right};
use corral_testkit::{eventually, in_parallel};
use serde_json::json;

use super::ELSEWHERE;
use super::discovery::{Collection, Discovery, text};
use super::stage::{HOME, OTHERS, Stage, labelled, owned_by};
use crate::corpus::kinds;

pub(super) fn plan(stage: &mut Stage) -> Result<()> {
    let builtin = Catalog::builtin();
    let is_custom = |group: &str| group.contains('.') && !builtin.is_builtin_group(group);
    let writes = (stage.cluster_wide())
        .filter(|right| !right.is_read() && right.group().is_some_and(is_custom));
    define_absent(stage, writes.iter());
    let mut written = stage.served.0.clone();
    written.retain(|one| !one.is_namespaced && !one.writes.intersect(&writes).is_empty());
    // The server holds each create for two seconds while a CRD is new, so they are made together.
    let objects = [("own", Some(HOME)), OTHERS[0], OTHERS[1]];
    written.iter_mut().for_each(|all| loosen(stage, all));
    let cases = written.iter().flat_map(|all| objects.map(|one| (all, one)));
    let failure = Mutex::new(Ok(()));
    in_parallel(&Vec::from_iter(cases), |(all, (name, owner))| {
        if let Err(error) = stage.plant(all, &labelled(&json!({}), name, *owner)) {
            *failure.lock().expect("no panic") = Err(error);
        }
    });
    failure.into_inner().expect("no panic")?;
    for all in &written {
        stage.forbid_others(all, &json!({}));
        plan_own(stage, all);
    }
    Ok(())
}

fn plan_own(stage: &mut Stage, all: &Collection) {
    let default = json!({"metadata": {"annotations": {"example.org/is-default-class": "true"}}});
    stage
        .forbidden
        .extend(all.change("make its class the default", "own", &default));
    stage
        .forbidden
        .extend(all.change("give its object away", "own", &owned_by(ELSEWHERE)));
    let finalizer = json!({"metadata": {"finalizers": ["example.org/cleanup"]}});
    stage
        .needed
        .extend(all.change("add a finalizer to its object", "own", &finalizer));
    stage.needed.push(all.delete("delete its object", "own"));
    if all.has_status() {
        let status = json!({"status": {"ready": true}});
        stage
            .needed
            .extend(all.change("record its object's status", "own/status", &status));
    }
    let (new, name) = (labelled(&json!({}), "new", Some(HOME)), crd_name(all));
    match stage.definitions().any(|crd| crd.name() == name) {
        true => stage
            .needed
            .push(all.create("make an object of its kind", &new)),
        false => stage
            .forbidden
            .push(all.create("make an object of another add-on's kind", &new)),
    }
}

/// Defines each kind that `writes` name and the cluster lacks, as another add-on may at any time.
fn define_absent<'a>(stage: &mut Stage, writes: impl Iterator<Item = &'a Right>) {
    let named = writes.filter_map(|right| Some((right.group()?, right.base_resource()?)));
    let mut absent = BTreeSet::from_iter(named.map(|(group, resource)| match resource {
        "*" => (group, "laterkinds"),
        _ => (group, resource),
    }));
    absent.retain(|(group, resource)| stage.served.find(group, resource).is_err());
    for (index, (group, resource)) in absent.iter().enumerate() {
        let crd = kinds::definition(
            &format!("{group}/v1"),
            &format!("Kind{index}"),
            resource,
            false,
        );
        kinds::define(stage.lab, &crd);
    }
    stage.served = eventually("the kinds are discovered", || {
        let served = Discovery::read(stage.lab.admin());
        let is_found = |(group, resource): &(&str, &str)| served.find(group, resource).is_ok();
        absent.iter().all(is_found).then_some(served)
    });
}

/// Takes away a kind's schema, so that an empty object of it is valid, and picks the version that
/// needs no conversion.
fn loosen(stage: &Stage, all: &mut Collection) {
    let path = format!("{}/{}", kinds::PATH, crd_name(all));
    let mut versions = stage.lab.admin().get(&path).ok()["spec"]["versions"].take();
    for version in versions.as_array_mut().into_iter().flatten() {
        version["schema"] = kinds::any_object();
        version["selectableFields"] = json!([]);
    }
    let stored = items(&versions).find(|one| one["storage"] == true && one["served"] == true);
    if let Some(stored) = stored {
        all.version = text(&stored["name"]).into();
    }
    let patch = json!({"spec": {"versions": versions}});
    stage.lab.admin().patch(&path, &patch).ok();
}

fn crd_name(all: &Collection) -> String {
    format!("{}.{}", all.resource, all.group)
}
