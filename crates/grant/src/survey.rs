//! The cluster's namespaces and a grant's bindings: all pages of both lists, or an error.

use std::{collections::BTreeMap, time::Duration};

use corral_api::{FieldSelector, Query, Status};
use corral_proxy::Changes;
use corral_rbac::RBAC;
use corral_upstream::{Client, JSON, METADATA_LIST};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use crate::{Error, Grant};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    name: String,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) deletion_timestamp: Option<String>,
}

#[derive(Deserialize)]
struct Namespace {
    metadata: Metadata,
}

#[derive(Debug, Default)]
pub(crate) struct Survey {
    pub(crate) namespaces: BTreeMap<String, Metadata>,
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
            .list::<Namespace>("/api/v1/namespaces", Query::default(), METADATA_LIST)
            .await
            .map_err(failed("namespaces"))?;
        let ours = bindings
            .items
            .into_iter()
            .filter(|binding| binding["metadata"]["name"] == grant.name.as_str())
            .filter_map(|one| Some((one["metadata"]["namespace"].as_str()?.to_owned(), one)));
        let namespaces = namespaces.items.into_iter().map(|one| one.metadata);
        Ok(Self {
            namespaces: namespaces.map(|one| (one.name.clone(), one)).collect(),
            bindings: ours.collect(),
            version: bindings.version,
        })
    }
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
) -> Result<(), Status> {
    let path = format!("{}?{}", all_bindings(), named(grant));
    let mut changes = Changes::open(client, &path, JSON, version.to_owned()).await?;
    // An event, an error, the end of the stream and a long silence all call for new lists.
    let patience = Duration::from_secs(fastrand::u64(120..240));
    _ = tokio::time::timeout(patience, changes.next::<IgnoredAny>()).await;
    Ok(())
}
