//! Workloads that come to run as another account, which changes their rights and nobody's roles.

use std::collections::BTreeMap;

use corral_manifest::{Access, Held, Subject, sidecar};

use super::{Change, Selectors, compare};
use crate::{Holder, context::Context};

/// What each workload gains and loses by a change of account. A new workload gains all that its
/// account holds if that was there before, unused: otherwise a new name would hide a move.
pub(super) fn moved(old: &Access, context: &Context) -> Vec<Change> {
    let (earlier, known) = (accounts(old), old.subjects());
    let mut changes = Vec::new();
    for (workload, account) in accounts(context.access) {
        let was_idle = || known.contains(&account) && !earlier.values().any(|one| *one == account);
        let before = match earlier.get(&workload) {
            Some(former) if *former != account => old.of(former),
            None if was_idle() => Held::default(),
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
