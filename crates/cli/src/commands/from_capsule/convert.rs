//! Objects to rules, with a report of each part that has no equivalent.

use corral_manifest::{Object, yaml};
use serde_json::{Value, json};

use super::kinds::Kinds;
use super::rules::{Located, Rule};
use super::settings::{ClusterResource, GlobalProxySettings, Kind, Member, ProxySetting, spec};
use super::shared;

const GROUP: &str = "capsule.clastix.io";
const VERSION: &str = "capsule.clastix.io/v1beta1";
/// capsule-proxy narrowed these to Capsule's users, whom the input does not name.
const EVERYONE: [&str; 3] = [
    "system:authenticated",
    "system:unauthenticated",
    "system:serviceaccounts",
];

pub(super) struct Conversion<'a> {
    kinds: Kinds,
    pub(super) rules: Vec<Rule<'a>>,
    pub(super) losses: Vec<yaml::Error>,
}

impl<'a> Conversion<'a> {
    pub(super) fn new(kinds: Kinds) -> Self {
        Self {
            kinds,
            rules: Vec::new(),
            losses: Vec::new(),
        }
    }

    pub(super) fn add_groups(&mut self, groups: &[String]) {
        let subjects = groups
            .iter()
            .map(|name| json!({"kind": "Group", "name": name}));
        if !groups.is_empty() {
            self.push(subjects.collect(), Vec::new());
        }
    }

    pub(super) fn add(&mut self, object: &'a Object) -> Result<(), yaml::Error> {
        let global = object.is(GROUP, "GlobalProxySettings");
        if !global && !object.is(GROUP, "ProxySetting") {
            self.lose(
                object,
                "",
                "only ProxySetting and GlobalProxySettings are converted",
            );
            return Ok(());
        }
        if object.text_at("/apiVersion") != VERSION {
            let cause = format!("only {VERSION} is known; export it in that version");
            return Err(yaml::Error::within(object, "/apiVersion", cause));
        }
        match global {
            true => self.add_global(object, &spec(object)?)?,
            false => self.add_members(object, &spec::<ProxySetting>(object)?.subjects),
        }
        Ok(())
    }

    /// These give cluster-scoped objects and nothing else, so their rules merge no resource.
    fn add_global(
        &mut self,
        object: &'a Object,
        settings: &GlobalProxySettings,
    ) -> Result<(), yaml::Error> {
        for (index, rule) in settings.rules.iter().enumerate() {
            let at = format!("/spec/rules/{index}");
            let subjects: Vec<_> = (rule.subjects.iter().enumerate())
                .filter_map(|(n, who)| {
                    self.subject(object, &format!("{at}/subjects/{n}"), who.kind, &who.name)
                })
                .collect();
            let shared = self.shared(object, &at, rule.cluster_resources.as_deref())?;
            if !subjects.is_empty() && !shared.is_empty() {
                self.push(subjects, shared);
            }
        }
        Ok(())
    }

    /// Tenants write these, so their rules give only what RBAC already lets each subject list.
    fn add_members(&mut self, object: &Object, members: &[Member]) {
        for (index, member) in members.iter().enumerate() {
            let at = format!("/spec/subjects/{index}");
            let same = |later: &Member| later.kind == member.kind && later.name == member.name;
            if members[index + 1..].iter().any(same) {
                self.lose(
                    object,
                    &at,
                    format!(
                        "{:?} is named again below, and capsule-proxy uses only the last entry",
                        member.name
                    ),
                );
                continue;
            }
            let Some(subject) = self.subject(object, &at, member.kind, &member.name) else {
                continue;
            };
            for (n, older) in member.proxy_settings.iter().flatten().enumerate() {
                self.lose(object, &format!("{at}/proxySettings/{n}"), format!(
                    "{:?} on {}: the Tenant chooses these objects; share them in a GlobalProxySettings, by name or selector, and grant writes with RBAC",
                    older.operations, older.kind
                ));
            }
            for (n, entry) in member.cluster_resources.iter().flatten().enumerate() {
                self.lose(object, &format!("{at}/clusterResources/{n}"), format!(
                    "{} for {:?}: a tenant can write a ProxySetting, so it shares no cluster-scoped object; if an admin meant this, move it to a GlobalProxySettings",
                    entry.resources.join(", "), member.name
                ));
            }
            self.push(vec![subject], Vec::new());
        }
    }

    fn shared(
        &mut self,
        object: &'a Object,
        at: &str,
        entries: Option<&[ClusterResource]>,
    ) -> Result<Vec<Located<'a>>, yaml::Error> {
        let mut all = Vec::new();
        for (index, entry) in entries.into_iter().flatten().enumerate() {
            let (at, mut losses) = (format!("{at}/clusterResources/{index}"), Vec::new());
            let converted = shared::convert(entry, &self.kinds, &mut losses)
                .map_err(|cause| yaml::Error::within(object, &format!("{at}/selector"), cause))?;
            all.extend(converted.map(|entry| Located {
                entry,
                object,
                pointer: at.clone(),
            }));
            losses
                .into_iter()
                .for_each(|loss| self.lose(object, &at, loss));
        }
        Ok(all)
    }

    fn subject(&mut self, object: &Object, at: &str, kind: Kind, name: &str) -> Option<Value> {
        subject(kind, name)
            .map_err(|cause| self.lose(object, at, format!("{kind:?} {name:?}: {cause}")))
            .ok()
    }

    fn lose(&mut self, object: &Object, at: &str, cause: impl std::fmt::Display) {
        self.losses.push(yaml::Error::within(object, at, cause));
    }

    fn push(&mut self, subjects: Vec<Value>, entries: Vec<Located<'a>>) {
        self.rules.push(Rule { subjects, entries });
    }
}

fn subject(kind: Kind, name: &str) -> Result<Value, &'static str> {
    match (kind, corral_api::split_account(name)) {
        _ if name.is_empty() => Err("it has no name"),
        (Kind::ServiceAccount, Some((namespace, name)))
            if !namespace.is_empty() && !name.is_empty() =>
        {
            Ok(json!({"kind": "ServiceAccount", "name": name, "namespace": namespace}))
        }
        (Kind::ServiceAccount, _) => {
            Err("it matched nobody, as its name is not system:serviceaccount:NAMESPACE:NAME")
        }
        (Kind::User, Some(_)) => Err(
            "it matched nobody, as capsule-proxy knows accounts only by the kind ServiceAccount",
        ),
        (Kind::Group, _) if EVERYONE.contains(&name) => Err(
            "capsule-proxy took this to mean only Capsule's users; name their groups in its place",
        ),
        _ => Ok(json!({"kind": format!("{kind:?}"), "name": name})),
    }
}
