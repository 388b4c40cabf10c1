//! Guards that go or loosen, which lets an account do more with the rights that it had.

use std::collections::BTreeSet;

use corral_api::GroupResource;
use corral_guard::{Guard, Limit, writes};
use corral_manifest::{Held, Subject};
use corral_rbac::Rights;

use super::{Change, Side};
use crate::{Holder, Place, context::Context, guards::Stated, holder::places};

/// A version of the install, and an account in it.
pub(super) type Version<'a> = (&'a Context<'a>, &'a Subject);

/// What the account of `new` gains and loses by its guards, against that of `old`. A guard that comes
/// or goes together with the rights that it limits is no change.
pub(super) fn compare(old: Version, new: Version) -> Vec<Change> {
    let (context, account) = new;
    let change = |namespace: Option<&str>| Change {
        holder: Holder::Subject(account.clone()),
        workload: None,
        place: Place::new(context.reach(account, namespace), namespace),
        gained: Side::default(),
        lost: Side::default(),
        grows: false,
        risks: Vec::new(),
        sources: Vec::new(),
    };
    let mut changes = Vec::new();
    for (guard, namespace, rights) in loosened(old, new) {
        let mut change = change(namespace.as_deref());
        let successor = context.guards.of(account).find(|one| {
            one.is_enforced() && one.guard.limit.subject() == guard.guard.limit.subject()
        });
        let fate = match successor {
            None => "is removed, edited or no longer enforced".into(),
            Some(next) => match next.flaw.as_ref().filter(|_| guard.flaw.is_none()) {
                Some(flaw) => format!("no longer counts, because {flaw}"),
                None => "is widened".into(),
            },
        };
        let line = format!("writes that the guard {} refused: it {fate}", guard.name);
        change.gained.guards.push(line);
        change.grows = true;
        change.risks = context.assess(account, namespace.as_deref(), &rights);
        change
            .sources
            .extend(successor.map(|next| next.source.clone()));
        changes.push(change);
    }
    for (guard, namespace, _) in loosened(new, old) {
        let place = change(namespace.as_deref()).place;
        if guard.flaw.is_none() && !changes.iter().any(|one| one.grows && one.place == place) {
            let mut change = change(namespace.as_deref());
            let line = format!("writes that the guard {} now refuses", guard.name);
            change.lost.guards.push(line);
            changes.push(change);
        }
    }
    changes
}

/// Each guard of `from` that `to` does not match, with the writes that `to` holds on its kinds in
/// each place.
fn loosened<'a>(from: Version<'a>, to: Version) -> Vec<(&'a Stated, Option<String>, Rights)> {
    let nothing = Held::default();
    let held = to.0.everybody.get(to.1).unwrap_or(&nothing);
    let mut all = Vec::new();
    for guard in from.0.guards.of(from.1).filter(|one| one.is_enforced()) {
        let is_kept = |resource: &GroupResource| {
            to.0.guards.of(to.1).any(|next| {
                next.is_enforced()
                    && (next.flaw.is_none() || guard.flaw.is_some())
                    && is_no_wider(&next.guard, &guard.guard, resource)
            })
        };
        let resources = guard.guard.limit.resources().into_iter();
        let freed = Rights::from_iter(
            resources
                .filter(|one| !is_kept(one))
                .flat_map(|one| writes(&one)),
        );
        for (namespace, rights) in places(held) {
            let rights = freed.intersect(&rights);
            let is_in_scope = matches!(
                guard.guard.limit,
                Limit::Namespaces { .. } | Limit::AdminObjects { .. }
            );
            // A wildcard in a namespace does not reach the cluster-scoped kinds of the other guards.
            if !rights.is_empty() && (namespace.is_none() || is_in_scope) {
                all.push((guard, namespace.map(Into::into), rights));
            }
        }
    }
    all
}

/// Whether `new` lets through no write to `resource` that `old` refuses. Scopes are not compared, so
/// any change of one counts as wider.
fn is_no_wider(new: &Guard, old: &Guard, resource: &GroupResource) -> bool {
    use Limit::*;
    let within = |new: &BTreeSet<String>, old| new.is_subset(old);
    new.install == old.install
        && new.limit.resources().contains(resource)
        && match (&new.limit, &old.limit) {
            (Webhooks(new), Webhooks(old)) => {
                new.limits == old.limits
                    && new.creates <= old.creates
                    && within(&new.names, &old.names)
                    && within(&new.namespaced, &old.namespaced)
                    && within(&new.others, &old.others)
                    && within(&new.groups, &old.groups)
            }
            (Definitions { names: new }, Definitions { names: old })
            | (ApiServices { names: new }, ApiServices { names: old }) => within(new, old),
            (OwnObjects { foreign: new, .. }, OwnObjects { foreign: old, .. }) => {
                new.contains(&resource.to_string()) || !old.contains(&resource.to_string())
            }
            (
                ClusterRoles { roles, scope },
                ClusterRoles {
                    roles: old,
                    scope: same,
                },
            ) => within(roles, old) && scope == same,
            (
                Namespaces { domains, holders },
                Namespaces {
                    domains: old,
                    holders: same,
                },
            ) => within(domains, old) && holders == same,
            (AdminObjects { holders, .. }, AdminObjects { holders: same, .. }) => holders == same,
            _ => false,
        }
}
