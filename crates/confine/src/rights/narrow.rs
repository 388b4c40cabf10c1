//! One subject's cluster-wide rights, split and then cut down by the options.

use std::collections::BTreeSet;

use corral_api::{ClusterMode, ClusterRule};
use corral_guard::GUARDED_MARK;
use corral_manifest::Subject;
use corral_rbac::{Reach, Right, Rights, risk::Where};

use super::guardable::is_guardable;
use super::restrict::{Target, restrict};
use super::sidecar_needs::{SidecarNeeds, group_word};
use super::split::{SplitRights, reads, resource_of};
use crate::context::{CRDS, Context};
use crate::outcome::Outcome;
use crate::report::{Caution, DropReason, Holding};

/// What a subject keeps. Every other right that it held is recorded as dropped.
pub(crate) struct Narrowed {
    /// The rights to bind in each namespace of the scope.
    pub(crate) scoped: Rights,
    /// The rights to bind cluster-wide.
    pub(crate) cluster: Rights,
    /// Whether a request that worked before now works only through the sidecar.
    pub(crate) needs_sidecar: bool,
    pub(crate) sidecar: SidecarNeeds,
}

pub(crate) fn narrow(cx: &Context, subject: &[Subject; 1], rights: &Rights) -> (Narrowed, Outcome) {
    let (mut out, split) = (Outcome::default(), SplitRights::of(cx, subject, rights));
    out.hold(subject, Holding::Before, rights);
    let mut is_answered = false;
    for (why, rights) in &split.dropped {
        is_answered |= why.is_answered_by_sidecar() && !rights.is_empty();
        out.lose(subject, *why, rights);
    }
    warn_of_guesses(cx, &split.scoped, &mut out);
    let may = |verb| split.scoped.covers(&Right::new(verb, "", "namespaces"));
    if may("list") && !may("get") && !may("watch") {
        out.warn(Caution::NamespaceList, &subject[0]);
    }
    let (mut cluster, mut modes) = (split.cluster.clone(), BTreeSet::new());
    for (rule, why, answered) in split.cluster.iter().filter_map(|one| stand_in(cx, one)) {
        modes.insert(rule.to_string());
        out.lose(subject, why, &answered);
        cluster = cluster.subtract(&answered);
    }
    let target = match cx.options.cluster_role {
        Some(_) => Target::ExistingRole,
        None => Target::InScope,
    };
    let mut cluster = out.take(restrict(cx, subject, cluster, Target::Everywhere));
    let scoped = out.take(restrict(cx, subject, split.scoped, target));
    if cx.options.cluster_role.is_none() {
        cluster.extend(guarded_mark(cx, subject, &scoped));
    }
    let has_modes = !modes.is_empty();
    let mut sidecar = SidecarNeeds::new(cx, subject, modes, &scoped, &cluster);
    let serves_guards = sidecar.serve_guards(cx, subject, &scoped, &cluster);
    let narrowed = Narrowed {
        needs_sidecar: is_answered || has_modes || serves_guards || !scoped.is_empty(),
        sidecar,
        scoped,
        cluster,
    };
    (narrowed, out)
}

/// The right that tells another install's guard that this account's edits of Namespaces are guarded
/// already. It is part of what the input granted, and allows no request.
fn guarded_mark(cx: &Context, subject: &[Subject; 1], scoped: &Rights) -> Option<Right> {
    let edits = ["patch", "update"].map(|verb| Right::new(verb, "", "namespaces"));
    let is_guarded = |edit: &Right| {
        let mut sources = scoped.iter().filter(|right| right.covers(edit)).peekable();
        sources.peek().is_some()
            && sources.all(|one| is_guardable(cx, subject, one, Where::Namespace))
    };
    edits
        .into_iter()
        .find(is_guarded)
        .map(|edit| edit.named(GUARDED_MARK))
}

/// Warns of the rights that are bound in the scope only, though part of them may belong outside it.
fn warn_of_guesses(cx: &Context, scoped: &Rights, out: &mut Outcome) {
    for right in scoped {
        let resource = resource_of(right);
        let matches = || cx.catalog.expand(&Rights::from_iter([right.clone()]));
        match cx.catalog.reach(right) {
            Reach::Wildcard if !cx.options.confines(&resource) => {
                out.warn(Caution::WildcardConfinedWhole, right)
            }
            Reach::Wildcard if matches().is_empty() => out.warn(Caution::UnknownResource, resource),
            Reach::Unknown => out.warn(Caution::UnknownResource, resource),
            _ => {}
        }
    }
}

/// Under `--no-cluster-objects`, nobody grants a cluster-scoped list, so the sidecar answers it.
/// Returns the sidecar's rule for `right`, and the reads that the rule stands in for.
fn stand_in(cx: &Context, right: &Right) -> Option<(ClusterRule, DropReason, Rights)> {
    let is_whole = right.subresource().is_none() && right.name().is_none();
    if !cx.options.no_cluster_objects || !is_whole || cx.catalog.reach(right) != Reach::Cluster {
        return None;
    }
    let resource = resource_of(right);
    let (mode, why) = match resource.group.as_str() {
        CRDS => (ClusterMode::Derive, DropReason::Derived),
        _ => (ClusterMode::Empty, DropReason::Empty),
    };
    let answered = reads(right).filter(|read| read.verb != "get" || mode == ClusterMode::Derive);
    let answered = Rights::from_iter(answered);
    let pattern = format!("{}/{}", group_word(&resource.group), resource.resource);
    let rule = ClusterRule::new(&pattern, mode).ok()?;
    (!answered.is_empty()).then_some((rule, why, answered))
}
