//! One subject's cluster-wide rights, split and then cut down by the flags, with all that is lost
//! reported.

use corral_api::{ClusterMode, ClusterRule};
use corral_rbac::{Reach, Right, Rights};

use super::{
    plan::{Bound, CRDS, Plan},
    split::{self, Split},
    view::View,
};
use crate::{
    Subject,
    report::{Caution, Dropped},
};

/// The rights to bind in the scope and cluster-wide. `view` learns what the sidecar must make up for.
pub(super) fn narrow(
    plan: &mut Plan,
    subjects: &[Subject],
    rights: &Rights,
    view: &mut View,
) -> (Rights, Rights) {
    plan.report.held_before(subjects, rights);
    let Split {
        scoped,
        mut cluster,
        dropped,
    } = Split::of(plan, rights);
    for (why, rights) in dropped {
        view.needed |= matches!(why, Dropped::Derived | Dropped::Empty | Dropped::OtherNames)
            && !rights.is_empty();
        plan.report.drop_rights(subjects, &rights, why);
    }
    warn_of_guesses(plan, &scoped);
    let may = |verb| scoped.covers(&Right::new(verb, "", "namespaces"));
    if may("list") && !may("get") && !may("watch") {
        for subject in subjects {
            plan.report.caution(Caution::NamespaceList, subject);
        }
    }
    if plan.options.no_cluster_objects {
        cluster = stand_in(plan, subjects, &cluster, view);
    }
    let cluster = plan.restrict(subjects, cluster, Bound::Everywhere);
    let bound = if plan.options.cluster_role.is_some() {
        Bound::ByExistingRole
    } else {
        Bound::InScope
    };
    (plan.restrict(subjects, scoped, bound), cluster)
}

/// Reports the rights that are bound in the scope only, though part of them may belong outside it.
fn warn_of_guesses(plan: &mut Plan, scoped: &Rights) {
    for right in scoped {
        let resource = split::resource_of(right);
        let matches_nothing = || {
            plan.catalog
                .expand(&Rights::from_iter([right.clone()]))
                .is_empty()
        };
        match plan.catalog.reach(right) {
            Reach::Wildcard if !plan.options.confines(&resource) => {
                plan.report.caution(Caution::WildcardConfinedWhole, right)
            }
            Reach::Wildcard if matches_nothing() => {
                plan.report.caution(Caution::UnknownResource, resource)
            }
            Reach::Unknown => plan.report.caution(Caution::UnknownResource, resource),
            _ => {}
        }
    }
}

/// Has the sidecar answer the cluster-scoped lists that nobody will grant. Returns the rights for
/// which nothing stands in.
fn stand_in(plan: &mut Plan, subjects: &[Subject], cluster: &Rights, view: &mut View) -> Rights {
    let mut rest = cluster.clone();
    for right in cluster
        .iter()
        .filter(|right| right.subresource().is_none() && right.name().is_none())
    {
        let resource = split::resource_of(right);
        let (mode, why) = match resource.group.as_str() {
            CRDS => (ClusterMode::Derive, Dropped::Derived),
            _ => (ClusterMode::Empty, Dropped::Empty),
        };
        let answered: Rights = split::reads(right)
            .filter(|read| read.verb != "get" || mode == ClusterMode::Derive)
            .collect();
        if answered.is_empty() || plan.catalog.reach(right) != Reach::Cluster {
            continue;
        }
        let group = if resource.group.is_empty() {
            "core"
        } else {
            &resource.group
        };
        if let Ok(rule) = ClusterRule::new(&format!("{group}/{}", resource.resource), mode) {
            view.needed = true;
            view.modes.insert(rule.to_string());
            plan.report.drop_rights(subjects, &answered, why);
            rest = rest.subtract(&answered);
        }
    }
    rest
}
