//! The store's current revision, found with no more than the caller's own rights.

use bytes::Bytes;
use corral_api::{Encoding, GroupResource, Query, ResourceAttributes, Revision, Status, Verb};
use corral_upstream::{Client, METADATA_LIST, status_of};
use corral_wire::Page;
use http::Response;

/// Each costs a rules review, and a caller with no right in this many is unlikely to have any.
const NAMESPACES_TRIED: usize = 16;
/// Cheap to list, and what most roles grant, so that discovery is seldom needed.
const USUAL: [&str; 5] = [
    "configmaps",
    "services",
    "serviceaccounts",
    "pods",
    "secrets",
];

/// A revision no older than this call. `None` if the caller may list nothing in `namespaces`.
pub(crate) async fn current(
    client: &Client,
    namespaces: &[String],
) -> Result<Option<Revision>, Status> {
    for namespace in namespaces.iter().take(NAMESPACES_TRIED) {
        if let Some(revision) = within(client, namespace).await? {
            return Ok(Some(revision));
        }
    }
    Ok(None)
}

/// A revision no older than this call, for a client that may list Namespaces.
pub(crate) async fn of_namespaces(client: &Client) -> Result<Revision, Status> {
    let response = select_nothing(client, "/api/v1/namespaces").await?;
    if !response.status().is_success() {
        return Err(status_of(&response));
    }
    version_of(&response)?.ok_or_else(|| Status::new(502, "the list of Namespaces has no version"))
}

async fn within(client: &Client, namespace: &str) -> Result<Option<Revision>, Status> {
    let rules = client.rules(namespace).await?;
    let may_list = |group: &str, resource: &str| {
        rules.allow(&ResourceAttributes::new(
            Verb::List,
            &GroupResource::new(group, resource),
        ))
    };
    for resource in USUAL
        .iter()
        .filter(|name| rules.incomplete || may_list("", name))
    {
        if let Some(revision) = probe(client, "/api/v1", namespace, resource).await? {
            return Ok(Some(revision));
        }
    }
    for group_version in client.group_versions().await? {
        let group = &group_version.group;
        let mut groups = rules
            .resource_rules
            .iter()
            .flat_map(|rule| &rule.api_groups);
        if group.ends_with("metrics.k8s.io") || !groups.any(|named| named == group || named == "*")
        {
            continue;
        }
        let resources = match client.resources(&group_version).await {
            // An extension server that is down, or a group that has just gone.
            Err(status) if matches!(status.code, 404 | 503) => continue,
            resources => resources?,
        };
        for resource in resources {
            // Events often have a store of their own, and what has no hash is not stored at all.
            let stored = resource.name != "events" && !resource.storage_version_hash.is_empty();
            if stored
                && resource.namespaced
                && may_list(group, &resource.name)
                && let Some(revision) =
                    probe(client, &group_version.path(), namespace, &resource.name).await?
            {
                return Ok(Some(revision));
            }
        }
    }
    Ok(None)
}

/// A consistent list that selects nothing. `None` if it is refused.
async fn probe(
    client: &Client,
    root: &str,
    namespace: &str,
    resource: &str,
) -> Result<Option<Revision>, Status> {
    let path = format!("{root}/namespaces/{namespace}/{resource}");
    let response = select_nothing(client, &path).await?;
    match response.status().as_u16() {
        200 => version_of(&response),
        403..=405 => Ok(None),
        _ => Err(status_of(&response)),
    }
}

async fn select_nothing(client: &Client, path: &str) -> Result<Response<Bytes>, Status> {
    let query = Query::default().with("fieldSelector", "metadata.name=kube-corral-revision-probe");
    (client.read(&format!("{path}?{query}"), METADATA_LIST, false)).await
}

fn version_of(list: &Response<Bytes>) -> Result<Option<Revision>, Status> {
    let page = Page::parse(Encoding::Json, list.body())?;
    Ok(Revision::parse(&page.version))
}
