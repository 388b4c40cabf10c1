//! Judges the rights that the output grants: which lead out of the scope, and which will trouble
//! an account that is confined and still looks after cluster-scoped objects.

use corral_manifest::Subject;
use corral_rbac::risk::{self, Where};
use corral_rbac::{Reach, Right, Rights};

use crate::report::{Caution, Finding, Findings, Holding, held, select};
use crate::{context::Context, group::group, outcome::Outcome, rights::escaping};

/// Where client-go records an Event about an object that has no namespace.
const EVENTS_HOME: &str = "default";

pub(crate) fn find(cx: &Context, findings: &Findings) -> Outcome {
    let mut out = Outcome::default();
    let grants = select!(findings, Finding::Held(subject, how, rights) => match how {
        // A right is as dangerous from the tenant as from the admin.
        Holding::GrantedByTenant => ((subject, &Holding::InScope), rights.clone()),
        _ => ((subject, how), rights.clone()),
    });
    for ((subject, how), rights) in group::<_, _, Rights>(grants) {
        let place = match how {
            Holding::Before | Holding::GivenToTenant | Holding::OwnNamespaces => continue,
            Holding::ClusterWide => Where::Cluster,
            Holding::InNamespace(name) if !cx.in_scope(name) => Where::ForeignNamespace,
            _ => Where::Namespace,
        };
        let risks = risk::assess(&rights, place, &cx.catalog).into_iter();
        out.findings
            .extend(risks.filter(|found| found.escapes).map(|found| {
                Finding::EscapingRights(found.risk.id, subject.clone(), how.clone(), found.rights)
            }));
        if place == Where::Cluster {
            warn_cluster_writer(cx, subject, &rights, findings, &mut out);
        }
    }
    out
}

fn warn_cluster_writer(
    cx: &Context,
    subject: &Subject,
    cluster: &Rights,
    findings: &Findings,
    out: &mut Outcome,
) {
    let writes_any_object = |right: &Right| {
        !right.is_read() && right.name().is_none() && cx.catalog.reach(right) != Reach::Namespaced
    };
    if !(escaping(cx, cluster, Where::Cluster).iter()).any(writes_any_object) {
        return;
    }
    if !held(findings, |who, how| who == subject && how.is_scoped()).is_empty() {
        out.warn(Caution::PartialView, subject);
    }
    let reaches_events_home =
        cx.in_scope(EVENTS_HOME) || cx.selection.iter().any(|one| one.covers(EVENTS_HOME));
    let before = held(findings, |who, how| {
        (who, how) == (subject, &Holding::Before)
    });
    let records = ["", "events.k8s.io"].map(|group| Right::new("create", group, "events"));
    let is_lost = |right| before.covers(right) && !cluster.covers(right);
    if !reaches_events_home && records.iter().any(is_lost) {
        out.warn(Caution::LostEvents, subject);
    }
}
