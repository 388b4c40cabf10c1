//! Workloads that come to run as another account, which changes their rights and nobody's roles.

use std::collections::BTreeMap;

use corral_manifest::{Access, Held, Subject, sidecar};

use super::{Change, Selectors, compare, guards};
use crate::{Holder, context::Context, holder::beyond};

/// What each workload gains and loses by a change of account. A new workload gains all that its
/// account holds if that was there before, unused. Otherwise it may be a workload that went, under a
/// new name, and it is compared with those: a new name must not hide a move.
pub(super) fn moved(previous: &Context, context: &Context) -> Vec<Change> {
    let old = previous.access;
    let (earlier, known) = (accounts(old), old.subjects());
    let mut later = accounts(context.access);
    let departed = take_renamed(&earlier, &mut later);
    let gone = Vec::from_iter(departed.iter().map(|account| old.of(account)));
    let mut changes = Vec::new();
    for (workload, account) in later {
        // The two accounts may hold the same rights, and only the former have guards.
        let formers = earlier
            .get(&workload)
            .map_or(departed.clone(), |one| vec![one]);
        for former in formers.into_iter().filter(|former| **former != account) {
            let found = guards::compare((previous, former), (context, &account));
            changes.extend(found.into_iter().map(|change| Change {
                workload: Some(workload.clone()),
                ..change
            }));
        }
        let was_idle = || known.contains(&account) && !earlier.values().any(|one| *one == account);
        let before = match earlier.get(&workload) {
            Some(former) if *former != account => old.of(former),
            None if was_idle() => Held::default(),
            None if known.contains(&account) => {
                let held = old.of(&account);
                match gone
                    .iter()
                    .find(|former| beyond(&held, former) != Held::default())
                {
                    Some(weaker) => weaker.clone(),
                    None => continue,
                }
            }
            _ => continue,
        };
        let after = context.access.of(&account);
        let found = compare(
            context,
            &Holder::Subject(account),
            &before,
            &after,
            &Selectors::new(),
        );
        changes.extend(found.into_iter().map(|change| Change {
            workload: Some(workload.clone()),
            ..change
        }));
    }
    changes
}

/// Takes out of `later` each new workload that stands in for one that went and had its account.
/// Returns the accounts of the others that went.
fn take_renamed<'a>(
    earlier: &'a BTreeMap<String, Subject>,
    later: &mut BTreeMap<String, Subject>,
) -> Vec<&'a Subject> {
    let gone = earlier
        .iter()
        .filter(|(name, _)| !later.contains_key(*name));
    let mut gone = Vec::from_iter(gone.map(|(_, account)| account));
    later.retain(|name, account| {
        let former = gone.iter().position(|one| *one == account);
        let former = former.filter(|_| !earlier.contains_key(name));
        former.map(|index| gone.remove(index)).is_none()
    });
    gone
}

/// The account of each workload, by a name such as `Deployment ops/web`.
fn accounts(access: &Access) -> BTreeMap<String, Subject> {
    let workloads = access.objects.iter().filter_map(|object| {
        let namespace = object.namespace().unwrap_or(&access.home);
        let account = Subject::Account {
            namespace: namespace.into(),
            name: sidecar::service_account(object.value())?.into(),
        };
        Some((
            format!("{} {namespace}/{}", object.kind(), object.name()),
            account,
        ))
    });
    workloads.collect()
}
