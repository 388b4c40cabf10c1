//! Gives the sidecar to each workload whose account would otherwise be refused what it lists.

use std::collections::{BTreeMap, BTreeSet};

use corral_manifest::sidecar::{self, KnownKeys, ScopeSource, Settings, Sizing};
use corral_manifest::{Object, Subject, csv, yaml};
use corral_rbac::{Right, Rights};

use super::made_pods;
use crate::generate::{self, INSTALL_LABEL};
use crate::report::{Caution, Finding, Holding, Reason};
use crate::{
    Error,
    context::Context,
    group::group,
    helm,
    outcome::{Applier, Outcome},
    rights::SidecarNeeds,
};

const SCOPE_PREFIX: &str = "corral-scope-";

/// For each namespace, the name of the ConfigMap that holds the scope, and the accounts that read it.
type ScopeConfigMaps = BTreeMap<String, (String, BTreeSet<Subject>)>;

/// Returns `objects` with their sidecars, and with the ConfigMaps that hold the sidecars' scope.
pub(crate) fn inject(
    cx: &Context,
    mut objects: Vec<Object>,
    sidecars: &BTreeMap<Subject, SidecarNeeds>,
) -> Result<(Vec<Object>, Outcome), Error> {
    let mut out = Outcome::default();
    let (automounts, bypasses) = (automounts(&objects), bypasses(&objects));
    let (mut served, mut config_maps) = (BTreeSet::new(), BTreeMap::new());
    let (keys, policies) = (known_keys(&objects), policies(cx, &objects));
    let is_limited = |one: &&Object| policies.contains_key(one.namespace().unwrap_or_default());
    let workloads = objects
        .iter()
        .filter(|one| sidecar::pod_spec(one.value()).is_some());
    let limited = Vec::from_iter(workloads.filter(is_limited).cloned());
    let mut asked_for = BTreeSet::from_iter(&cx.options.sidecar_for);
    for (object, bypasses) in objects.iter_mut().zip(bypasses) {
        check_scope(object, &cx.scope)?;
        let namespace = object.namespace().unwrap_or_default().to_owned();
        let Some(name) = sidecar::service_account(object.value()) else {
            continue;
        };
        let account = Subject::account(&namespace, name);
        let automount = automounts.get(&account).copied();
        // Confined output no longer says what its sidecar needs, so that cannot be made again.
        let is_injected = sidecar::is_injected(object.value());
        if is_injected && cx.options.sidecar_record {
            let cause = "it has the sidecar already; for --sidecar-record, confine the original manifests again";
            return Err(Error::at(object, "", cause));
        }
        let is_named = |text: &&String| is_called(object, text);
        let mut needs = (cx
            .options
            .sidecar_for
            .iter()
            .chain(&cx.profiled.sidecar_for)
            .find(is_named))
        .filter(|_| !is_injected)
        .map(|_| SidecarNeeds::default());
        asked_for.retain(|text| !is_named(text));
        for (_, more) in sidecars.iter().filter(|(who, _)| who.includes(&account)) {
            needs.get_or_insert_default().merge(more);
        }
        let Some(needs) = needs else {
            continue;
        };
        served.insert(account.clone());
        require_image(cx, object)?;
        let mut settings = settings(cx, &needs);
        settings.account_automounts = automount.unwrap_or(true);
        settings.known_keys = keys.get(&namespace).cloned().unwrap_or_default();
        settings.sizing.policies = policies.get(&namespace).cloned().unwrap_or_default();
        let is_neighbour =
            |one: &&Object| one.namespace() == object.namespace() && one.value() != object.value();
        settings.sizing.neighbours = limited
            .iter()
            .filter(is_neighbour)
            .map(|one| one.value().clone())
            .collect();
        if cx.is_bundle {
            settings.scope = ScopeSource::Annotation(csv::TARGETS);
        } else if let Some(source) = live_scope(cx, object, &account, &mut config_maps) {
            settings.scope = source;
        }
        let injected = object.edit(|value| sidecar::inject(value, &settings));
        let refuse = |error| Error::at(object, "", &format!("it needs the sidecar, but {error}"));
        for warning in bypasses.into_iter().chain(injected.map_err(refuse)?) {
            out.warn(Caution::Sidecar, format!("{object}: {warning}"));
        }
        if sidecar::is_injected(object.value()) {
            out.note(Finding::Sidecar(object.to_string()));
        }
    }
    if let Some(text) = asked_for.first() {
        return Err(Error::Options(format!(
            "--sidecar-for {text:?} names no workload of the input; write NAME or KIND/NAME, such as deployment/app"
        )));
    }
    for object in &mut objects {
        served.extend(out.take(inject_made_pods(cx, object, sidecars, &mut config_maps)?));
    }
    for (subject, needs) in sidecars {
        if let Some(policy) = made_pods::policy(cx, subject, &settings(cx, needs)) {
            out.ask(policy, Reason::Injection);
            served.insert(subject.clone());
        }
    }
    // The pods of the other accounts are made at run time, so the report shows what to add to them.
    for (subject, needs) in sidecars.iter().filter(|(who, _)| !served.contains(who)) {
        if (subject.as_account()).is_some_and(|(namespace, _)| cx.in_scope(namespace)) {
            let snippet = yaml::to_string(&sidecar::snippet(&settings(cx, needs)));
            out.warn(Caution::NoWorkload, subject);
            out.note(Finding::SidecarSnippet(subject.clone(), snippet));
        }
    }
    for (namespace, (name, readers)) in config_maps {
        out.add(grant_scope_reads(cx, (&namespace, &name), &readers));
        objects.retain(|old| {
            !(old.is("", "ConfigMap") && old.name() == name && old.namespace() == Some(&namespace))
        });
        let mut config_map = sidecar::scope_config_map(&name, &namespace, &cx.scope);
        config_map["metadata"]["labels"][INSTALL_LABEL] = cx.home.into();
        objects.insert(0, config_map.into());
    }
    Ok((objects, out))
}

/// The ConfigMap through which the pods of `object` follow a change of scope with no restart, if
/// they can have one. It adds `account` to that ConfigMap's readers.
fn live_scope(
    cx: &Context,
    object: &Object,
    account: &Subject,
    config_maps: &mut ScopeConfigMaps,
) -> Option<ScopeSource> {
    if cx.is_bundle || helm::is_hook(object) || cx.selection.is_some() {
        return None;
    }
    let (namespace, name) = account.as_account()?;
    let entry = config_maps.entry(namespace.into());
    let (config_map, readers) = entry.or_insert((scope_name(name), BTreeSet::new()));
    readers.insert(account.clone());
    Some(ScopeSource::ConfigMap(config_map.clone()))
}

fn require_image(cx: &Context, object: &Object) -> Result<(), Error> {
    match cx.options.image {
        Some(_) => Ok(()),
        None => Err(Error::Options(format!(
            "{object} needs the sidecar, so give its image with --image; none is published, and docs/sidecar.md says how to build one"
        ))),
    }
}

/// Gives the sidecar to the pods that an operator makes from `object`, and returns their account.
fn inject_made_pods(
    cx: &Context,
    object: &mut Object,
    sidecars: &BTreeMap<Subject, SidecarNeeds>,
    config_maps: &mut ScopeConfigMaps,
) -> Result<(Option<Subject>, Outcome), Error> {
    let mut out = Outcome::default();
    let found = made_pods::describes(cx, object);
    let Some((fields, account)) = found.filter(|(_, account)| sidecars.contains_key(account))
    else {
        return Ok((None, out));
    };
    require_image(cx, object)?;
    let mut settings = settings(cx, &sidecars[&account]);
    if let Some(source) = live_scope(cx, object, &account, config_maps) {
        settings.scope = source;
    }
    let injected = object.edit(|value| made_pods::inject(value, fields, &settings));
    injected.map_err(|cause| {
        Error::at(
            object,
            "",
            &format!("its pods need the sidecar, but {cause}"),
        )
    })?;
    out.note(Finding::Sidecar(object.to_string()));
    Ok((Some(account), out))
}

/// Whether `text` is the workload's name, with or without its kind.
fn is_called(workload: &Object, text: &str) -> bool {
    let (kind, name) = text.split_once('/').unwrap_or((workload.kind(), text));
    kind.eq_ignore_ascii_case(workload.kind()) && name == workload.name()
}

/// Lets the sidecars watch their scope's ConfigMap, since the kubelet takes a minute to deliver a change.
fn grant_scope_reads(
    cx: &Context,
    (namespace, name): (&str, &str),
    accounts: &BTreeSet<Subject>,
) -> Outcome {
    let mut out = Outcome::default();
    let reads = ["list", "watch"].map(|verb| Right::new(verb, "", "configmaps").named(name));
    let rights = Rights::from_iter(reads);
    let applier = match cx.installer.may_grant(namespace, &rights) {
        // `--cluster-role` promises that we make no role.
        _ if cx.options.cluster_role.is_some() => return out,
        true => Applier::Tenant,
        false => Applier::Admin(Reason::ScopeReads),
    };
    for account in accounts {
        let (role, account) = (cx.generator.name_for(account) + ":Scope", [account.clone()]);
        if applier != Applier::Tenant && !cx.options.no_cluster_objects {
            out.hold(&account, Holding::InNamespace(namespace.into()), &rights);
        }
        for object in cx
            .generator
            .grant(&role, Some(namespace), &rights, &account)
        {
            out.place(object, applier);
        }
    }
    out
}

/// The keys of the input's ConfigMaps and Secrets, for each namespace.
fn known_keys(objects: &[Object]) -> BTreeMap<String, KnownKeys> {
    let mut all = BTreeMap::<_, KnownKeys>::new();
    for (kind, reference) in [("ConfigMap", "configMapRef"), ("Secret", "secretRef")] {
        for object in objects.iter().filter(|object| object.is("", kind)) {
            let maps = ["data", "stringData"].map(|field| object.value()[field].as_object());
            let keys = maps
                .into_iter()
                .flatten()
                .flat_map(|map| map.keys().cloned());
            let known = all.entry(object.namespace().unwrap_or_default().into());
            (known.or_default()).insert((reference, object.name().into()), keys.collect());
        }
    }
    all
}

/// The LimitRanges and ResourceQuotas of the cluster and of the input, for each namespace.
fn policies(cx: &Context, objects: &[Object]) -> BTreeMap<String, Vec<serde_json::Value>> {
    let own = objects
        .iter()
        .filter(|one| one.is("", "LimitRange") || one.is("", "ResourceQuota"));
    let all = cx.installer.policies.iter().chain(own);
    group(all.map(|one| {
        (
            one.namespace().unwrap_or_default().into(),
            [one.value().clone()],
        )
    }))
}

/// Whether each account of the input lets its pods have a token.
fn automounts(objects: &[Object]) -> BTreeMap<Subject, bool> {
    let accounts = objects.iter().filter(|one| one.is("", "ServiceAccount"));
    let entry = |account: &Object| {
        let subject = Subject::account(account.namespace().unwrap_or_default(), account.name());
        let automounts = account.value()["automountServiceAccountToken"] != false;
        (subject, automounts)
    };
    accounts.map(entry).collect()
}

/// For each of `objects`, the ways in which it may go around a sidecar.
fn bypasses(objects: &[Object]) -> Vec<Vec<String>> {
    let config_maps = objects.iter().filter(|object| object.is("", "ConfigMap"));
    let data = config_maps.map(|map| ((map.namespace(), map.name()), &map.value()["data"]));
    let data = BTreeMap::from_iter(data);
    let of = |object: &Object| {
        let config_map = |name: &str| data.get(&(object.namespace(), name)).copied();
        sidecar::bypasses(object.value(), &config_map)
    };
    objects.iter().map(of).collect()
}

/// The ConfigMap is named for an account, so that two installs in one namespace keep their scopes.
fn scope_name(account: &str) -> String {
    let short: String = account.chars().take(200).collect();
    format!("{SCOPE_PREFIX}{}", short.trim_end_matches(['-', '.']))
}

/// The settings of a sidecar that depends on no other object, since its scope is in its arguments.
fn settings(cx: &Context, needs: &SidecarNeeds) -> Settings {
    let selected = cx.selection.as_ref().map(|selection| selection.names());
    Settings {
        image: cx.options.image.as_deref().unwrap_or("IMAGE").into(),
        pull_secrets: cx.options.image_pull_secrets.clone(),
        scope: ScopeSource::Arguments(selected.unwrap_or_else(|| cx.scope.clone())),
        arguments: needs.arguments(cx),
        host_alias: cx.options.host_alias,
        account_automounts: true,
        sizing: Sizing {
            requests: cx.options.sidecar_requests,
            limits: cx.options.sidecar_limits,
            ..Sizing::default()
        },
        known_keys: KnownKeys::new(),
    }
}

/// Confined output no longer says which rights were cluster-wide, so its scope cannot change.
fn check_scope(object: &Object, scope: &[String]) -> Result<(), Error> {
    let ours = object.is("", "ConfigMap")
        && object.name().starts_with(SCOPE_PREFIX)
        && generate::is_generated(object);
    if ours && object.value()["data"] != sidecar::scope_config_map("", "", scope)["data"] {
        let cause = "this install is already confined to other namespaces; to change its scope, confine the original manifests again";
        return Err(Error::at(object, "/data", cause));
    }
    Ok(())
}
