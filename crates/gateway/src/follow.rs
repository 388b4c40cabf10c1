//! Keeps the index current: a list and then a watch of each kind, with the gateway's own account.

use std::convert::Infallible;
use std::time::Duration;

use corral_api::{Query, Status};
use corral_proxy::{Changes, Seen};
use corral_upstream::{Backoff, Client};
use serde::Deserialize;

use crate::directory::Knowledge;
use crate::index::{Kind, Object};

pub(crate) const KINDS: [Kind; 5] = [
    Kind::Namespace,
    Kind::Role,
    Kind::ClusterRole,
    Kind::RoleBinding,
    Kind::ClusterRoleBinding,
];
const PAGE: usize = 500;

#[derive(Deserialize)]
struct List {
    metadata: ListMetadata,
    items: Vec<Object>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMetadata {
    resource_version: String,
    r#continue: String,
}

fn path(kind: Kind) -> String {
    let plural = format!("{kind:?}s").to_lowercase();
    match kind {
        Kind::Namespace => format!("/api/v1/{plural}"),
        _ => format!("/apis/rbac.authorization.k8s.io/v1/{plural}"),
    }
}

/// Puts every object of `kind` in the index, or none, and returns the version to watch from.
pub(crate) async fn list(client: &Client, all: &Knowledge, kind: Kind) -> Result<String, Status> {
    let (mut objects, mut query) = (Vec::new(), Query::default().with("limit", PAGE));
    loop {
        let page: List = client.get_json(&format!("{}?{query}", path(kind))).await?;
        objects.extend(page.items);
        if page.metadata.r#continue.is_empty() {
            all.update(kind, |index| index.replace(kind, objects));
            return Ok(page.metadata.resource_version);
        }
        query = query.with("continue", page.metadata.r#continue);
    }
}

/// Follows `kind` from `version` on, for ever.
pub(crate) async fn follow(client: &Client, all: &Knowledge, kind: Kind, version: String) {
    let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(5));
    let mut from = Some(version);
    loop {
        let Err(fault) = attempt(client, all, kind, &mut from).await;
        // Only a fault on the way leaves the version good.
        if !fault.is_transient() {
            from = None;
        }
        if fault.code != 410 {
            tracing::warn!("cannot follow {kind:?}s: {fault}");
            all.report(kind, Err(fault));
        }
        backoff.pause().await;
    }
}

async fn attempt(
    client: &Client,
    all: &Knowledge,
    kind: Kind,
    from: &mut Option<String>,
) -> Result<Infallible, Status> {
    let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));
    loop {
        let version = match from.clone() {
            Some(version) => version,
            None => from.insert(list(client, all, kind).await?).clone(),
        };
        let mut changes = Changes::open(client, &path(kind), "application/json", version).await?;
        all.report(kind, Ok(()));
        while let Some(seen) = changes.next().await? {
            all.update(kind, |index| match seen {
                Seen::Exists(object) => index.put(kind, object),
                Seen::Deleted(object) => index.remove(kind, &object),
            });
            *from = Some(changes.resource_version().to_owned());
        }
        *from = Some(changes.resource_version().to_owned());
        backoff.pause().await;
    }
}
