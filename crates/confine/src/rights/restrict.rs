//! What is left of a grant by default, and then under `--strict` and `--no-cluster-objects`.

use corral_manifest::{RoleRef, Subject};
use corral_rbac::Rights;
use corral_rbac::risk::{self, Where};

use super::{guardable::is_guardable, guardable::is_harmless_bind, tame::tame};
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
    if cx.options.strict {
        let (limited, rest) = rights.partition(|right| {
            is_guardable(cx, subjects, right, place) || is_harmless_bind(cx, right)
        });
        let safe = risk::without_escapes(&rest, place, &cx.catalog);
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
