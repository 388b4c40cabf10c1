//! What a subject's sidecar must show for the rights that it is left with, as the sidecar's flags.

use std::collections::BTreeSet;

use corral_rbac::{Reach, Right, Rights};

use super::{plan::Plan, split};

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
    pub(super) fn cover(&mut self, plan: &Plan, scoped: &Rights, cluster: &Rights) {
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

    pub(super) fn arguments(&self, plan: &Plan) -> Vec<String> {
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
