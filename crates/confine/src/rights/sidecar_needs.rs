//! What a subject's sidecar must show for the rights that the subject keeps, as the sidecar's flags.

use std::collections::BTreeSet;

use corral_rbac::{Reach, Right, Rights};

use super::split::{namespaces, reads, resource_of};
use crate::context::Context;

/// What one subject's sidecar must do beyond what the options say.
#[derive(Clone, Default)]
pub(crate) struct SidecarNeeds {
    /// Values for `--cluster-resource`.
    modes: BTreeSet<String>,
    /// Groups that were confined whole by a wildcard, whatever `--resources` says.
    groups: BTreeSet<String>,
}

impl SidecarNeeds {
    /// The needs of a subject that holds `scoped` in the scope and `cluster` cluster-wide.
    pub(super) fn new(
        cx: &Context,
        mut modes: BTreeSet<String>,
        scoped: &Rights,
        cluster: &Rights,
    ) -> Self {
        let lists_namespaces = cluster.covers(&Right::new("list", "", "namespaces"));
        if lists_namespaces && cx.options.mode(&namespaces()).is_none() {
            modes.insert("namespaces=pass".into());
        }
        let unasked = scoped.iter().filter(|right| {
            !cx.options.confines(&resource_of(right))
                && cx.catalog.reach(right) != Reach::Cluster
                && reads(right).next().is_some()
        });
        let groups = unasked.filter_map(Right::group).map(group_word);
        let groups = groups.map(String::from).collect();
        Self { modes, groups }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.modes.extend(other.modes.clone());
        self.groups.extend(other.groups.clone());
    }

    pub(crate) fn arguments(&self, cx: &Context) -> Vec<String> {
        let options = cx.options;
        let mut arguments = repeat("--resources", &options.resources);
        if !arguments.is_empty() {
            arguments.extend(self.groups.iter().map(|one| format!("--resources={one}/*")));
        }
        arguments.extend(repeat("--skip-resources", &options.skip_resources));
        if let Some(selection) = &cx.selection {
            arguments.extend(selection.narrowing_flags());
            arguments.extend((!options.skip_forbidden).then(|| "--require-selected".into()));
            arguments.extend(repeat("--always-namespace", &cx.scope));
        }
        arguments.extend(options.skip_forbidden.then(|| "--on-forbidden=skip".into()));
        arguments.extend(options.sidecar_record.then(|| "--record=-".into()));
        arguments.extend(repeat("--cluster-resource", &self.modes));
        arguments.extend(repeat("--cluster-resource", &options.cluster_resources));
        arguments
    }
}

/// An API group as the sidecar's flags spell it.
pub(super) fn group_word(group: &str) -> &str {
    if group.is_empty() { "core" } else { group }
}

fn repeat(flag: &str, values: impl IntoIterator<Item: std::fmt::Display>) -> Vec<String> {
    Vec::from_iter(values.into_iter().map(|value| format!("{flag}={value}")))
}
