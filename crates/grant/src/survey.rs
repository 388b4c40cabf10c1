//! The cluster's namespaces and a grant's bindings: all pages of both lists, or an error.

use std::{collections::BTreeMap, time::Duration};

use corral_api::{FieldSelector, Query, Status};
use corral_upstream::{Client, Lane, full, status_of};
use http_body_util::BodyExt;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Error, Grant, binding::RBAC};

const JSON: &str = "application/json";
const ONLY_METADATA: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const PAGE: &str = "500";
/// How long past its own timeout a watch may stay open before we take it for dead.
const GRACE: Duration = Duration::from_secs(30);

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    name: String,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) deletion_timestamp: Option<String>,
    resource_version: String,
    r#continue: String,
}

#[derive(Deserialize)]
struct Namespace {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: Metadata,
    items: Option<Vec<T>>,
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
        let (bindings, version) = list::<Value>(client, &all_bindings(), named(grant), JSON)
            .await
            .map_err(failed("rolebindings"))?;
        let path = "/api/v1/namespaces";
        let (namespaces, _) = list::<Namespace>(client, path, Query::default(), ONLY_METADATA)
            .await
            .map_err(failed("namespaces"))?;
        let bindings = bindings
            .into_iter()
            .filter(|binding| binding["metadata"]["name"] == grant.name.as_str())
            .filter_map(|one| Some((one["metadata"]["namespace"].as_str()?.to_owned(), one)));
        let namespaces = namespaces.into_iter().map(|one| one.metadata);
        Ok(Self {
            namespaces: namespaces.map(|one| (one.name.clone(), one)).collect(),
            bindings: bindings.collect(),
            version,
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

async fn list<T: DeserializeOwned>(
    client: &Client,
    path: &str,
    query: Query,
    accept: &str,
) -> Result<(Vec<T>, String), Status> {
    let (mut all, mut query) = (Vec::new(), query.with("limit", PAGE));
    loop {
        let response = client
            .read(&format!("{path}?{query}"), accept, true)
            .await?;
        if !response.status().is_success() {
            return Err(status_of(&response));
        }
        let page: Page<T> = serde_json::from_slice(response.body())
            .map_err(|error| Status::new(502, format!("the answer is not a list: {error}")))?;
        all.extend(page.items.into_iter().flatten());
        if page.metadata.r#continue.is_empty() {
            return Ok((all, page.metadata.resource_version));
        }
        query = query.with("continue", page.metadata.r#continue);
    }
}

/// Returns when one of the grant's bindings has changed since `version`, or after a few minutes.
pub(crate) async fn await_change(
    client: &Client,
    grant: &Grant,
    version: &str,
) -> Result<(), Status> {
    let seconds = fastrand::u64(120..240);
    let query = named(grant)
        .with("watch", "true")
        .with("resourceVersion", version)
        .with("timeoutSeconds", seconds.to_string());
    let request = http::Request::get(format!("{}?{query}", all_bindings()))
        .body(full(bytes::Bytes::new()))
        .map_err(|error| Status::new(400, error.to_string()))?;
    let watch = async {
        let mut response = client.send(request, Lane::Long).await?;
        let code = response.status();
        if !code.is_success() {
            let message = format!("the server answered {code}");
            return Err(Status::new(code.as_u16(), message));
        }
        // An event, an error and the end of the stream all call for the same thing: new lists.
        response.body_mut().frame().await;
        Ok(())
    };
    let patience = Duration::from_secs(seconds) + GRACE;
    (tokio::time::timeout(patience, watch).await).unwrap_or(Ok(()))
}
