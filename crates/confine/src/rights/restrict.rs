//! What is left of a grant by default, and then under `--strict` and `--no-cluster-objects`.

use corral_manifest::{RoleRef, Subject};
use corral_rbac::risk::{self, Where};
use corral_rbac::{Reach, Right, Rights};

use super::guardable::{is_guardable, is_harmless_bind, is_mark, unguarded_admin_writes};
use super::{split::resource_of, tame::tame};
use crate::report::{DropReason, Escape, Finding};
use crate::{context::Context, outcome::Outcome};

/// Where rights are to be bound.
#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    Everywhere,
    InScope,
    /// In the scope, by a role that is taken to hold whatever the report says that it must.
    ExistingRole,
    In(&'a str),
}

/// Returns the rights that may be bound at `target`, and records the rest as dropped.
pub(crate) fn restrict(
    cx: &Context,
    subjects: &[Subject],
    rights: Rights,
    target: Target,
) -> (Rights, Outcome) {
    let (mut out, nothing) = (Outcome::default(), Rights::default());
    let (place, grantable) = match target {
        Target::Everywhere => (Where::Cluster, Some(&nothing)),
        Target::InScope => (Where::Namespace, Some(&cx.grantable)),
        Target::ExistingRole => (Where::Namespace, None),
        Target::In(namespace) => match cx.installer.rights.get(namespace) {
            Some(held) => (Where::Namespace, Some(held)),
            None => (Where::ForeignNamespace, Some(&nothing)),
        },
    };
    let (mut rights, dropped) = tame(cx, &rights, place);
    for (why, right) in dropped {
        out.lose(subjects, why, &Rights::from_iter([right]));
    }
    let is_false = |right: &Right| is_mark(right) && !is_guardable(cx, subjects, right, place);
    let false_marks = rights.filter(is_false);
    out.lose(subjects, DropReason::NoEffect, &false_marks);
    rights = rights.filter(|right| !false_marks.contains(right));
    rights = out.take(without_optional(cx, subjects, rights));
    if cx.options.strict {
        let (limited, rest) = rights.partition(|right| {
            is_guardable(cx, subjects, right, place) || is_harmless_bind(cx, right)
        });
        let mut safe = risk::without_escapes(&rest, place, &cx.catalog);
        if place == Where::Namespace {
            let open = unguarded_admin_writes(cx, &safe);
            let parts = Rights::from_iter(
                cx.catalog
                    .expand(&open)
                    .iter()
                    .flat_map(Right::each_request),
            );
            let parts = parts.filter(|right| cx.catalog.reach(right) != Reach::Cluster);
            safe = safe.filter(|right| !open.contains(right));
            safe.extend(parts.subtract(&unguarded_admin_writes(cx, &parts)));
        }
        let lost = rest.subtract(&safe);
        out.lose(subjects, DropReason::Escapes, &lost);
        let risks = risk::assess(&lost, place, &cx.catalog).into_iter();
        (out.findings).extend(
            risks
                .filter(|one| one.escapes)
                .map(|one| Finding::Stops(one.risk.id)),
        );
        rights = safe.union(&limited);
    }
    if let Some(grantable) = grantable.filter(|_| cx.options.no_cluster_objects) {
        let why = match place {
            Where::Namespace => DropReason::NotHeld,
            _ => DropReason::NeedsAdmin,
        };
        out.lose(subjects, why, &rights.subtract(grantable));
        rights = rights.intersect(grantable);
    }
    (rights, out)
}

/// Takes away what a profile calls optional, unless a flag keeps its resource.
fn without_optional(cx: &Context, subjects: &[Subject], mut rights: Rights) -> (Rights, Outcome) {
    let mut out = Outcome::default();
    for need in cx.profiled.optional(subjects) {
        let optional = need.rights().filter(|right| {
            let resource = resource_of(right);
            cx.options.confines(&resource) && !cx.options.keeps(&resource)
        });
        // The verb `*` is spelled out where only some of what it grants is optional.
        let spelled = rights.into_iter().flat_map(|right| {
            let each = right.each_request();
            let is_split = !optional.covers(&right) && each.iter().any(|one| optional.covers(one));
            if is_split { each } else { vec![right] }
        });
        let lost;
        (lost, rights) = spelled.partition::<Rights, _>(|right| optional.covers(right));
        out.lose(subjects, DropReason::Optional, &lost);
        let stops = need.optional.as_ref().filter(|_| !lost.is_empty());
        out.findings
            .extend(stops.map(|sentence| Finding::WorksWithout(sentence.into())));
    }
    (rights, out)
}

/// Returns whether a role whose rules are unknown may be bound, and records it either way.
pub(crate) fn admit_unread(cx: &Context, role: &RoleRef, subjects: &[Subject]) -> (bool, Outcome) {
    let mut out = Outcome::default();
    if cx.options.strict {
        out.note(Finding::UnboundRole(role.name.clone()));
        return (false, out);
    }
    for subject in subjects {
        out.escape(Escape::UnreadRole, subject, &role.name);
    }
    (true, out)
}

/// Those of `rights` that lead out of the scope when they are held at `place`.
pub(crate) fn escaping(cx: &Context, rights: &Rights, place: Where) -> Rights {
    let findings = risk::assess(rights, place, &cx.catalog).into_iter();
    let escapes = findings.filter(|found| found.escapes);
    escapes.flat_map(|found| found.rights).collect()
}

/// A URL is in no namespace, so a RoleBinding grants none.
pub(crate) fn without_urls(rights: &Rights) -> Rights {
    rights.filter(|right| right.group().is_some())
}
