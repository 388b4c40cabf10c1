//! The sidecar, given to each workload whose account would otherwise be refused what it lists.

use std::collections::{BTreeMap, BTreeSet};

use super::{Error, generate, helm, plan::Plan, view::View};
use crate::{
    Object, Subject,
    report::{Caution, INSTALL_LABEL},
    sidecar::{self, ScopeSource, Settings},
    yaml,
};

const SCOPE_PREFIX: &str = "corral-scope-";

/// Injects the sidecars, and adds the ConfigMaps that hold their scope to `objects`.
pub(super) fn inject(
    plan: &mut Plan,
    objects: &mut Vec<Object>,
    views: &BTreeMap<Subject, View>,
    under_olm: bool,
) -> Result<(), Error> {
    let scope = plan.options.scope();
    let automounts = automounts(objects);
    let bypasses = bypasses(objects);
    let groups: Vec<_> = views
        .iter()
        .filter(|(subject, _)| matches!(subject, Subject::Group(_)))
        .collect();
    let mut idle: BTreeSet<_> = views
        .keys()
        .filter(|subject| matches!(subject, Subject::Account { namespace, .. } if plan.in_scope(namespace)))
        .collect();
    let mut config_maps = BTreeMap::new();
    for (object, bypasses) in objects.iter_mut().zip(bypasses) {
        check_scope(object, &scope)?;
        let namespace = object.namespace().unwrap_or_default().to_owned();
        let Some(name) = sidecar::service_account(object.value()) else {
            continue;
        };
        let account = Subject::account(&namespace, name);
        let automount = automounts.get(&account).copied();
        if automount.is_none() && !plan.in_scope(&namespace) && !plan.options.no_cluster_objects {
            plan.report.borrows(object, account.clone());
        }
        let inherited = groups
            .iter()
            .filter(|(group, _)| group.includes(&account))
            .map(|(_, view)| *view);
        let Some(view) = inherited
            .chain(views.get(&account))
            .cloned()
            .reduce(|mut all, view| {
                all.merge(view);
                all
            })
        else {
            continue;
        };
        idle.remove(&account);
        let Some(image) = &plan.options.image else {
            return Err(Error::Options(format!(
                "{object} needs the sidecar, so give its image with --image; none is published, and docs/sidecar.md says how to build one"
            )));
        };
        let source = if under_olm {
            ScopeSource::Annotation(super::olm::TARGETS)
        } else if helm::is_hook(object) || plan.options.selection.is_some() {
            in_arguments(plan)
        } else {
            let fresh = || scope_name(name);
            ScopeSource::ConfigMap(config_maps.entry(namespace).or_insert_with(fresh).clone())
        };
        let settings = settings(plan, image, source, &view, automount.unwrap_or(true));
        let injected = object.edit(|value| sidecar::inject(value, &settings));
        let warnings = injected.map_err(|error| {
            yaml::Error::within(object, "", format!("it needs the sidecar, but {error}"))
        })?;
        for warning in bypasses.into_iter().chain(warnings) {
            plan.report
                .caution(Caution::Sidecar, format!("{object}: {warning}"));
        }
        if sidecar::is_injected(object.value()) {
            plan.report.sidecars.push(object.to_string());
        }
    }
    offer_snippets(plan, idle, views);
    for (namespace, name) in config_maps {
        objects.retain(|old| {
            !(old.is("", "ConfigMap") && old.name() == name && old.namespace() == Some(&namespace))
        });
        let mut config_map = sidecar::scope_config_map(&name, &namespace, &scope);
        config_map["metadata"]["labels"][INSTALL_LABEL] = plan.options.namespace.as_str().into();
        objects.insert(0, config_map.into());
    }
    Ok(())
}

/// Whether each account of the input lets its pods have a token.
fn automounts(objects: &[Object]) -> BTreeMap<Subject, bool> {
    let accounts = objects
        .iter()
        .filter(|object| object.is("", "ServiceAccount"));
    let entry = |account: &Object| {
        let subject = Subject::account(account.namespace().unwrap_or_default(), account.name());
        (
            subject,
            account.value()["automountServiceAccountToken"] != false,
        )
    };
    accounts.map(entry).collect()
}

/// For each of `objects`, the ways in which it may go around a sidecar.
fn bypasses(objects: &[Object]) -> Vec<Vec<String>> {
    let config_maps = objects.iter().filter(|object| object.is("", "ConfigMap"));
    let data: BTreeMap<_, _> = config_maps
        .map(|map| ((map.namespace(), map.name()), &map.value()["data"]))
        .collect();
    let of = |object: &Object| {
        sidecar::bypasses(object.value(), &|name| {
            data.get(&(object.namespace(), name)).copied()
        })
    };
    objects.iter().map(of).collect()
}

/// Named for an account, so that two installs in one namespace keep their own scopes.
fn scope_name(account: &str) -> String {
    let short: String = account.chars().take(200).collect();
    format!("{SCOPE_PREFIX}{}", short.trim_end_matches(['-', '.']))
}

fn in_arguments(plan: &Plan) -> ScopeSource {
    ScopeSource::Arguments(match &plan.options.selection {
        Some(selection) => selection.names(),
        None => plan.options.scope(),
    })
}

fn settings(
    plan: &Plan,
    image: &str,
    scope: ScopeSource,
    view: &View,
    account_automounts: bool,
) -> Settings {
    Settings {
        image: image.into(),
        pull_secrets: plan.options.pull_secrets.clone(),
        scope,
        arguments: view.arguments(plan),
        host_alias: plan.options.host_alias,
        account_automounts,
    }
}

/// For accounts whose pods are made at run time, shows what to add to them.
fn offer_snippets(plan: &mut Plan, idle: BTreeSet<&Subject>, views: &BTreeMap<Subject, View>) {
    let image = plan.options.image.as_deref().unwrap_or("IMAGE");
    for account in idle {
        let settings = settings(plan, image, in_arguments(plan), &views[account], true);
        plan.report.caution(Caution::NoWorkload, account);
        let snippet = yaml::to_string(&sidecar::snippet(&settings));
        plan.report
            .snippets
            .entry(snippet)
            .or_default()
            .push(account.clone());
    }
}

/// Confined output no longer says which rights were cluster-wide, so its scope cannot change.
fn check_scope(object: &Object, scope: &[String]) -> Result<(), Error> {
    let ours = object.is("", "ConfigMap")
        && object.name().starts_with(SCOPE_PREFIX)
        && generate::is_generated(object);
    if ours && object.value()["data"] != sidecar::scope_config_map("", "", scope)["data"] {
        let cause = "this install is already confined to other namespaces; to change its scope, confine the original manifests again";
        return Err(yaml::Error::within(object, "/data", cause).into());
    }
    Ok(())
}
