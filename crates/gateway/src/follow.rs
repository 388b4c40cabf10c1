//! Keeps the index current: a list and then a watch of each kind, with the gateway's own account.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use corral_api::{Query, Status};
use corral_proxy::{Changes, Seen};
use corral_upstream::{Backoff, Client, JSON};

use crate::directory::Knowledge;
use crate::index::Kind;

pub(crate) const KINDS: [Kind; 5] = [
    Kind::Namespace,
    Kind::Role,
    Kind::ClusterRole,
    Kind::RoleBinding,
    Kind::ClusterRoleBinding,
];
const RECOVERED_AFTER: Duration = Duration::from_secs(5);

fn path(kind: Kind) -> String {
    let plural = format!("{kind:?}s").to_lowercase();
    match kind {
        Kind::Namespace => format!("/api/v1/{plural}"),
        _ => format!("/apis/rbac.authorization.k8s.io/v1/{plural}"),
    }
}

/// Puts every object of `kind` in the index, or none, and returns the version to watch from.
pub(crate) async fn list(client: &Client, all: &Knowledge, kind: Kind) -> Result<String, Status> {
    let listing = client.list(&path(kind), Query::default(), JSON).await?;
    all.update(kind, |index| {
        index.replace(kind, listing.items);
        true
    });
    Ok(listing.version)
}

/// Follows `kind` from `version` on, for ever.
pub(crate) async fn follow(client: &Client, all: &Knowledge, kind: Kind, version: String) {
    let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(5));
    let (mut from, mut failing_since) = (Some(version), None);
    loop {
        let mut opened = None;
        let Err(fault) = attempt(client, all, kind, &mut from, &mut opened).await;
        // A watch that opens only to fail at once is no recovery.
        failing_since.take_if(|_| opened.is_some_and(|at| at.elapsed() > RECOVERED_AFTER));
        // Only a fault on the way leaves the version good.
        if !fault.is_transient() {
            from = None;
        }
        if fault.code != 410 {
            tracing::warn!("cannot follow {kind:?}s: {fault}");
        }
        all.report(
            kind,
            Some((*failing_since.get_or_insert_with(Instant::now), fault)),
        );
        backoff.pause().await;
    }
}

async fn attempt(
    client: &Client,
    all: &Knowledge,
    kind: Kind,
    from: &mut Option<String>,
    opened: &mut Option<Instant>,
) -> Result<Infallible, Status> {
    let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));
    loop {
        let version = match from.clone() {
            Some(version) => version,
            None => from.insert(list(client, all, kind).await?).clone(),
        };
        let mut changes = Changes::open(client, &path(kind), JSON, version).await?;
        all.report(kind, None);
        opened.get_or_insert_with(Instant::now);
        while let Some(seen) = changes.next().await? {
            all.update(kind, |index| match seen {
                Seen::Exists(object) => index.put(kind, object),
                Seen::Deleted(object) => {
                    index.remove(kind, &object);
                    true
                }
            });
            *from = Some(changes.resource_version().to_owned());
        }
        *from = Some(changes.resource_version().to_owned());
        backoff.pause().await;
    }
}
