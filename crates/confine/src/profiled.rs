//! What the profiles that were applied say of the install, for the passes that come after them.

use std::collections::BTreeSet;

use corral_api::ClusterRule;
use corral_manifest::Subject;
use corral_profile::{Need, Profile};

/// The profiles that recognised the input.
#[derive(Default)]
pub(crate) struct Profiled {
    /// Each profile, with the accounts that its operator runs as.
    pub(crate) profiles: Vec<(Profile, BTreeSet<Subject>)>,
    /// The input's ClusterRoles that an operator binds as it runs.
    pub(crate) bound_roles: BTreeSet<String>,
    /// The workloads that need the sidecar whatever their rights are, as `KIND/NAME`.
    pub(crate) sidecar_for: BTreeSet<String>,
}

impl Profiled {
    /// The profiles that speak for every one of `subjects`.
    fn of<'a>(&'a self, subjects: &'a [Subject]) -> impl Iterator<Item = &'a Profile> {
        let all = self.profiles.iter().filter(|(_, accounts)| {
            !subjects.is_empty() && subjects.iter().all(|one| accounts.contains(one))
        });
        all.map(|(profile, _)| profile)
    }

    /// The rights that the operator which runs as `subjects` works without.
    pub(crate) fn optional<'a>(
        &'a self,
        subjects: &'a [Subject],
    ) -> impl Iterator<Item = &'a Need> {
        let needs = self.of(subjects).flat_map(|profile| &profile.rights);
        needs.filter(|need| need.optional.is_some())
    }

    /// How that operator's reads of cluster-scoped resources are served.
    pub(crate) fn reads(&self, subjects: &[Subject]) -> Vec<ClusterRule> {
        let reads = self
            .of(subjects)
            .flat_map(|profile| &profile.cluster_resources);
        reads.map(|read| read.rule().clone()).collect()
    }
}
