//! Keeps the index current: a list and then a watch of each kind, with the gateway's own account.

use std::pin::pin;
use std::time::Duration;

use corral_api::{Query, Status};
use corral_proxy::{Changes, Seen};
use corral_upstream::{Backoff, Client, JSON};
use tokio::time::timeout;

use crate::directory::Knowledge;
use crate::objects::Kind;

/// A watch that ends sooner may never have caught up, so it is no sign that the index is current.
const SOUND_AFTER: Duration = Duration::from_secs(2);

/// Puts every object of `kind` in the index, or none, and returns the version to watch from.
pub(crate) async fn list(client: &Client, all: &Knowledge, kind: Kind) -> Result<String, Status> {
    let listing = client.list(&kind.path(), Query::default(), JSON).await?;
    all.update(kind, |index| {
        index.replace(kind, listing.items);
        true
    });
    Ok(listing.version)
}

/// Follows `kind` from `version` on, for ever.
pub(crate) async fn follow(client: &Client, all: &Knowledge, kind: Kind, version: String) {
    let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(5));
    let mut from = Some(version);
    loop {
        let Err(fault) = watch(client, all, kind, &mut from).await else {
            continue;
        };
        // Only a fault on the way leaves the version good.
        if !fault.is_transient() {
            from = None;
        }
        if fault.code != 410 {
            tracing::warn!("cannot follow {kind:?}s: {fault}");
        }
        all.note_fault(kind, fault);
        backoff.pause().await;
    }
}

/// One watch, after a list if there is no version. It is a success only if it lasts a while.
async fn watch(
    client: &Client,
    all: &Knowledge,
    kind: Kind,
    from: &mut Option<String>,
) -> Result<(), Status> {
    let from = match from {
        Some(version) => version,
        None => from.insert(list(client, all, kind).await?),
    };
    let mut changes = Changes::open(client, &kind.path(), JSON, from.clone()).await?;
    let outcome = async {
        let mut reading = pin!(read(&mut changes, all, kind));
        if let Ok(outcome) = timeout(SOUND_AFTER, &mut reading).await {
            return outcome.and(Err(Status::new(
                502,
                "the watch ended as soon as it opened",
            )));
        }
        all.note_recovery(kind);
        reading.await
    };
    let outcome = outcome.await;
    changes.resource_version().clone_into(from);
    outcome
}

async fn read(changes: &mut Changes, all: &Knowledge, kind: Kind) -> Result<(), Status> {
    while let Some(seen) = changes.next().await? {
        all.update(kind, |index| match seen {
            Seen::Exists(object) => index.put(kind, object),
            Seen::Deleted(object) => {
                index.remove(kind, &object.key());
                true
            }
        });
    }
    Ok(())
}
