//! The resources that a scope names, checked against what the cluster serves.
//!
//! A misspelt name would silently leave a resource unconfined, so a near miss is refused. Any
//! other unknown name only warns: an operator often installs its own CRDs.

use anyhow::{Result, bail};
use corral_api::{GroupResource, ResourcePattern, did_you_mean};
use corral_upstream::Client;
use strsim::damerau_levenshtein;

use super::Scope;
use crate::discovery::Served;

/// The setting in which a resource is named.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Setting {
    Resources,
    SkipResources,
    ClusterResource,
}

/// Where in the configuration file a pattern was written.
#[derive(Debug, Clone)]
pub(super) struct Mention {
    pub(super) setting: Setting,
    pub(super) pattern: String,
    pub(super) position: String,
}

#[derive(Debug, PartialEq, Eq)]
enum Fault {
    Wrong(String),
    Doubtful(String),
}

impl Scope {
    /// Refuses a misspelt resource. Asks the server only if a resource is named.
    pub(crate) async fn check(&self, client: &Client) -> Result<()> {
        if self.patterns().next().is_none() {
            return Ok(());
        }
        match Served::discover(client).await {
            Ok(served) => return self.check_against(&served),
            Err(cause) => tracing::warn!("cannot check the names of resources: {cause}"),
        }
        Ok(())
    }

    /// As [`check`](Self::check), with discovery at hand.
    pub(crate) fn check_against(&self, served: &Served) -> Result<()> {
        for (setting, pattern) in self.patterns() {
            let origin = self.origin(setting, pattern);
            match served.fault(setting, pattern) {
                Some(Fault::Wrong(cause)) => bail!("{origin}: {cause}"),
                Some(Fault::Doubtful(cause)) => tracing::warn!("{origin}: {cause}"),
                None => {}
            }
        }
        Ok(())
    }

    fn patterns(&self) -> impl Iterator<Item = (Setting, &ResourcePattern)> {
        let chosen = self
            .policy
            .resources
            .iter()
            .map(|p| (Setting::Resources, p));
        let skipped = self
            .policy
            .skip_resources
            .iter()
            .map(|p| (Setting::SkipResources, p));
        let rules = self.policy.cluster_resources.iter();
        chosen
            .chain(skipped)
            .chain(rules.map(|rule| (Setting::ClusterResource, &rule.resource)))
    }

    fn origin(&self, setting: Setting, pattern: &ResourcePattern) -> &str {
        let pattern = pattern.to_string();
        let mut mentions = self.mentions.iter();
        match (
            mentions.find(|m| m.setting == setting && m.pattern == pattern),
            setting,
        ) {
            (Some(mention), _) => &mention.position,
            (None, Setting::Resources) => "--resources",
            (None, Setting::SkipResources) => "--skip-resources",
            (None, Setting::ClusterResource) => "--cluster-resource",
        }
    }
}

impl Served {
    fn fault(&self, setting: Setting, pattern: &ResourcePattern) -> Option<Fault> {
        let matching = self
            .resources
            .iter()
            .filter(|(name, _)| pattern.matches(name));
        let namespaced: Vec<_> = matching.map(|(_, api)| api.namespaced).collect();
        match setting {
            _ if namespaced.is_empty() => Some(self.unknown(pattern)),
            Setting::ClusterResource if !namespaced.contains(&false) => {
                Some(Fault::Wrong(format!(
                    "{pattern} is namespaced, and this setting is for cluster-scoped resources; to leave it alone, use --skip-resources"
                )))
            }
            Setting::Resources
                if !namespaced.contains(&true) && pattern.resource() != "namespaces" =>
            {
                Some(Fault::Doubtful(format!(
                    "{pattern} is cluster-scoped, so this has no effect; see --cluster-resource"
                )))
            }
            _ => None,
        }
    }

    fn unknown(&self, pattern: &ResourcePattern) -> Fault {
        let unknown = format!("the cluster serves no \"{pattern}\"");
        let group = pattern.group();
        // The group of a CRD always holds a dot, so no other can turn up later.
        let groups = || self.resources.iter().map(|(name, _)| &name.group);
        let impossible = !group.contains(['.', '*']) && !groups().any(|known| known == group);
        if let Some(meant) = self.meant(pattern) {
            Fault::Wrong(format!(
                "{unknown}; did you mean \"{meant}\"? (For one that is installed later, add a * to its name.)"
            ))
        } else if impossible {
            Fault::Wrong(format!(
                "{unknown}, nor a group {group:?}{}",
                did_you_mean(group, groups())
            ))
        } else {
            Fault::Doubtful(format!(
                "{unknown} at present; the setting applies once it is installed"
            ))
        }
    }

    /// The served resource that `pattern` is another name for, or is a slip away from.
    fn meant(&self, pattern: &ResourcePattern) -> Option<&GroupResource> {
        let (group, word) = (pattern.group(), pattern.resource());
        if word.contains('*') {
            return None;
        }
        let distances = self.resources.iter().filter_map(|(name, api)| {
            let alias = api.singular_name == word
                || api.kind.eq_ignore_ascii_case(word)
                || api.short_names.iter().any(|short| short == word);
            let in_name = if alias {
                Some(0)
            } else {
                slips(word, &name.resource)
            };
            let in_group = if pattern.matches_group(&name.group) || abbreviates(group, &name.group)
            {
                Some(0)
            } else {
                slips(group, &name.group)
            };
            Some((in_name? + in_group?, name))
        });
        distances.min().map(|(_, name)| name)
    }
}

/// The number of typing slips between two words, if it is small for their length.
fn slips(written: &str, known: &str) -> Option<usize> {
    let reach = if written.len() < 8 { 1 } else { 2 };
    Some(damerau_levenshtein(written, known)).filter(|slips| *slips <= reach)
}

/// Whether kubectl would take `written` for the group: `networking`, `v1.apps`; or `v1` or `core`.
fn abbreviates(written: &str, group: &str) -> bool {
    let (first, rest) = written.split_once('.').unwrap_or((written, ""));
    let is_version = first
        .strip_prefix('v')
        .is_some_and(|n| n.starts_with(|c: char| c.is_ascii_digit()));
    ((is_version || first == "core") && rest == group)
        || group
            .strip_prefix(written)
            .is_some_and(|rest| rest.starts_with('.'))
}

#[cfg(test)]
mod tests {
    use corral_api::ApiResource;

    use super::*;

    fn fault(setting: Setting, pattern: &str) -> Option<Fault> {
        let resources = [
            ("", "secrets", "Secret", "", true),
            ("", "nodes", "Node", "no", false),
            ("apps", "deployments", "Deployment", "deploy", true),
            ("networking.k8s.io", "ingresses", "Ingress", "ing", true),
        ];
        let resources = resources.map(|(group, name, kind, short, namespaced)| {
            let api = ApiResource {
                kind: kind.into(),
                short_names: vec![short.into()],
                namespaced,
                ..ApiResource::default()
            };
            (GroupResource::new(group, name), api)
        });
        let served = Served {
            resources: resources.into(),
            ..Served::default()
        };
        served.fault(setting, &pattern.parse().unwrap())
    }

    #[test]
    fn another_name_or_a_slip_is_refused_with_the_right_one() {
        for (pattern, meant) in [
            ("secerts", "secrets"),
            ("Secret", "secrets"),
            ("secrets.v1", "secrets"),
            ("deploy", "deployments.apps"),
            ("deployment.apps", "deployments.apps"),
            ("deployments.app", "deployments.apps"),
            ("deployments.v1.apps", "deployments.apps"),
            ("ingresses.networking", "ingresses.networking.k8s.io"),
            ("aps/*", "apps"),
        ] {
            let found = fault(Setting::Resources, pattern);
            let hint = format!("did you mean {meant:?}");
            assert!(
                matches!(&found, Some(Fault::Wrong(text)) if text.contains(&hint)),
                "{pattern}: {found:?}"
            );
        }
    }

    #[test]
    fn what_may_be_installed_later_only_warns() {
        for pattern in [
            "widgets",
            "secrets.example.com",
            "*.example.com/*",
            "secerts*",
        ] {
            let found = fault(Setting::Resources, pattern);
            assert!(
                matches!(found, Some(Fault::Doubtful(_))),
                "{pattern}: {found:?}"
            );
        }
    }

    #[test]
    fn each_setting_takes_resources_of_its_own_scope() {
        assert_eq!(fault(Setting::Resources, "apps/*"), None);
        assert_eq!(fault(Setting::ClusterResource, "core/*"), None);
        assert!(matches!(
            fault(Setting::ClusterResource, "secrets"),
            Some(Fault::Wrong(_))
        ));
        assert!(matches!(
            fault(Setting::Resources, "nodes"),
            Some(Fault::Doubtful(_))
        ));
    }
}
