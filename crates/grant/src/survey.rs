//! The cluster's namespaces and a grant's bindings: all pages of both lists, or an error.

use std::{collections::BTreeMap, time::Duration};

use corral_api::{FieldSelector, ObjectMeta, Query, RBAC};
use corral_upstream::{ApiError, Client, JSON, Watcher};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::{Error, Grant, write::cluster_role_path};

#[derive(Debug, Default)]
pub(crate) struct Survey {
    pub(crate) namespaces: BTreeMap<String, ObjectMeta>,
    /// The bindings that have the grant's name, by namespace.
    pub(crate) bindings: BTreeMap<String, Value>,
    /// The version of the list of bindings.
    pub(crate) version: String,
}

impl Survey {
    /// Bindings are listed first, so each is judged by a state of its namespace that is no older.
    pub(crate) async fn take(client: &Client, grant: &Grant) -> Result<Self, Error> {
        let failed = |what| move |cause| Error::List { what, cause };
        let bindings = client
            .list::<Value>(&all_bindings(), named(grant), JSON)
            .await
            .map_err(failed("rolebindings"))?;
        let namespaces = client
            .list_metadata("/api/v1/namespaces", Query::default())
            .await
            .map_err(failed("namespaces"))?;
        let ours = bindings
            .items
            .into_iter()
            .filter(|binding| binding["metadata"]["name"] == grant.name.as_str())
            .filter_map(|one| Some((one["metadata"]["namespace"].as_str()?.to_owned(), one)));
        Ok(Self {
            namespaces: namespaces
                .into_iter()
                .map(|one| (one.name.clone(), one))
                .collect(),
            bindings: ours.collect(),
            version: bindings.version,
        })
    }
}

/// The `ownerReferences` that name the ClusterRole `name`. Each pass reads them again, since the
/// garbage collector would delete every binding that names an earlier role of that name.
pub(crate) async fn owners(client: &Client, name: &str) -> Result<Value, Error> {
    let failed = |cause: String| Error::Owner(name.into(), cause);
    let role = client.get_json::<Value>(&cluster_role_path(name)).await;
    let metadata = &role.map_err(|error| failed(error.to_string()))?["metadata"];
    if !metadata["deletionTimestamp"].is_null() {
        return Err(failed("it is being deleted".into()));
    }
    let (version, uid) = (format!("{RBAC}/v1"), &metadata["uid"]);
    Ok(json!([{"apiVersion": version, "kind": "ClusterRole", "name": name, "uid": uid}]))
}

fn all_bindings() -> String {
    format!("/apis/{RBAC}/v1/rolebindings")
}

/// Selecting by name keeps the list small, and lets `resourceNames` allow it.
fn named(grant: &Grant) -> Query {
    let selector = FieldSelector::narrow("", "metadata.name", &grant.name);
    Query::default().with("fieldSelector", selector)
}

/// Returns when one of the grant's bindings has changed since `version`, or after a few minutes.
pub(crate) async fn await_change(
    client: &Client,
    grant: &Grant,
    version: &str,
) -> Result<(), ApiError> {
    let mut watcher = Watcher::new(client, &all_bindings(), named(grant), JSON);
    watcher.restart_from(Some(version.to_owned()));
    // The first step opens the watch.
    watcher.next::<IgnoredAny>().await?;
    // An event, an error, the end of the stream and a long silence all call for new lists.
    let patience = Duration::from_secs(fastrand::u64(120..240));
    _ = tokio::time::timeout(patience, watcher.next::<IgnoredAny>()).await;
    Ok(())
}
