//! The sidecar, given to each workload whose account would otherwise be refused what it lists.

use std::collections::{BTreeMap, BTreeSet};

use corral_rbac::{Reach, Right, Rights};

use super::{Error, generate, helm, plan::Plan, split};
use crate::{
    Object, Subject,
    report::{Caution, INSTALL_LABEL},
    sidecar::{self, ScopeSource, Settings},
    yaml,
};

const SCOPE_PREFIX: &str = "corral-scope-";

/// What one subject's sidecar must do beyond what the flags say.
#[derive(Clone, Default)]
pub(super) struct View {
    pub(super) needed: bool,
    /// Values for `--cluster-resource`.
    pub(super) modes: BTreeSet<String>,
    /// Groups that were confined whole by a wildcard, whatever `--resources` says.
    groups: BTreeSet<String>,
}

impl View {
    /// Fits the view to the rights that the subject ends up with.
    pub(super) fn cover(&mut self, plan: &mut Plan, scoped: &Rights, cluster: &Rights) {
        self.needed |= !scoped.is_empty();
        if cluster.covers(&Right::new("list", "", "namespaces"))
            && plan.options.mode(&split::namespaces()).is_none()
        {
            self.modes.insert("namespaces=pass".into());
        }
        let beyond = |right: &&Right| {
            !plan.options.confines(&split::resource_of(right))
                && plan.catalog.reach(right) != Reach::Cluster
        };
        for right in scoped
            .iter()
            .filter(beyond)
            .filter(|right| split::reads(right).next().is_some())
        {
            self.groups.extend(
                right
                    .group()
                    .map(|group| if group.is_empty() { "core" } else { group }.into()),
            );
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.modes.extend(other.modes);
        self.groups.extend(other.groups);
    }

    fn arguments(&self, plan: &Plan) -> Vec<String> {
        let options = plan.options;
        let mut arguments: Vec<_> = options
            .resources
            .iter()
            .map(|pattern| format!("--resources={pattern}"))
            .collect();
        if !arguments.is_empty() {
            arguments.extend(
                self.groups
                    .iter()
                    .map(|group| format!("--resources={group}/*")),
            );
        }
        arguments.extend(
            options
                .skip_resources
                .iter()
                .map(|pattern| format!("--skip-resources={pattern}")),
        );
        if let Some(selection) = &options.selection {
            arguments.extend(selection.narrowing_flags());
            let fixed = options.scope().into_iter();
            arguments.extend(fixed.map(|name| format!("--always-namespace={name}")));
        }
        arguments.extend(options.skip_forbidden.then(|| "--on-forbidden=skip".into()));
        let modes = self
            .modes
            .iter()
            .cloned()
            .chain(options.cluster_rules.iter().map(ToString::to_string));
        arguments.extend(modes.map(|rule| format!("--cluster-resource={rule}")));
        arguments
    }
}

/// Injects the sidecars, and adds the ConfigMaps that hold their scope to `objects`.
pub(super) fn inject(
    plan: &mut Plan,
    objects: &mut Vec<Object>,
    views: &BTreeMap<Subject, View>,
    under_olm: bool,
) -> Result<(), Error> {
    let scope = plan.options.scope();
    let accounts = objects
        .iter()
        .filter(|object| object.is("", "ServiceAccount"));
    let automounts: BTreeMap<_, _> = accounts
        .map(|account| {
            let subject = Subject::account(account.namespace().unwrap_or_default(), account.name());
            (
                subject,
                account.value()["automountServiceAccountToken"] != false,
            )
        })
        .collect();
    let groups: Vec<_> = views
        .iter()
        .filter(|(subject, _)| matches!(subject, Subject::Group(_)))
        .collect();
    let mut idle: BTreeSet<_> = views
        .keys()
        .filter(|subject| matches!(subject, Subject::Account { namespace, .. } if plan.in_scope(namespace)))
        .collect();
    let mut config_maps = BTreeMap::new();
    for object in objects.iter_mut() {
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
            // Named for an account, so that two installs in one namespace keep their own scopes.
            let fresh = || {
                format!(
                    "{SCOPE_PREFIX}{}",
                    name.chars()
                        .take(200)
                        .collect::<String>()
                        .trim_end_matches(['-', '.'])
                )
            };
            ScopeSource::ConfigMap(config_maps.entry(namespace).or_insert_with(fresh).clone())
        };
        let settings = settings(plan, image, source, &view, automount.unwrap_or(true));
        let injected = object.edit(|value| sidecar::inject(value, &settings));
        let injected = injected.map_err(|error| {
            yaml::Error::within(object, "", format!("it needs the sidecar, but {error}"))
        })?;
        for warning in injected.warnings {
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
