//! `helm upgrade` deletes whatever leaves a release, and with a CRD or a Namespace goes all that it
//! holds. These always leave a confined release, so each must be shown to survive.

use anyhow::{Context, Result, ensure};
use corral_api::{GroupResource, ResourceAttributes, Verb};
use corral_manifest::{Object, confine::is_unmanaged};
use corral_upstream::{Client, Config, ConfigError, Options};
use serde_json::Value;

use crate::commands::confine::RewriteArgs;

const POLICY: &str = "helm.sh/resource-policy";

/// Whose rights the upgrade runs with.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Upgrader {
    Caller,
    /// Flux's controller, which may delete what the caller may not.
    Controller,
}

/// Fails if an upgrade could delete one of the release's CRDs or Namespaces.
pub(super) async fn check(
    args: &RewriteArgs,
    release: &[Object],
    upgrader: Upgrader,
) -> Result<()> {
    // Helm looks for the mark on the live object, which an older chart may have made without it.
    let holders: Vec<_> = release
        .iter()
        .filter(|object| upgrader == Upgrader::Caller || !is_unmanaged(object))
        .filter_map(|object| Some((object, resource_of(object)?)))
        .collect();
    if holders.is_empty() {
        return Ok(());
    }
    let client = helm_client(args)?;
    let mut endangered = Vec::new();
    for (object, resource) in holders {
        let safe = match &client {
            Some(client) => survives(client, &resource, object.name(), upgrader)
                .await
                .with_context(|| {
                    format!("cannot tell whether {object} would survive an upgrade; if this is a new release, or the admin has applied admin.yaml, pass --assume-kept")
                })?,
            None => object.annotation(POLICY) == Some("keep"),
        };
        endangered.extend((!safe).then(|| object.to_string()));
    }
    let remedy = match client {
        Some(_) => "Have the admin apply admin.yaml first, which marks them to be kept",
        None => {
            "There is no cluster to ask; if this is a new release, or the admin has applied admin.yaml, pass --assume-kept"
        }
    };
    ensure!(
        endangered.is_empty(),
        "an upgrade would delete these, and every object in them: {}. {remedy}",
        endangered.join(", ")
    );
    Ok(())
}

/// Whoever runs Helm. `--as` names the tenant to confine for, who may be able to delete less.
fn helm_client(args: &RewriteArgs) -> Result<Option<Client>> {
    let options = Options {
        as_user: None,
        as_groups: Vec::new(),
        as_uid: None,
        ..args.cluster.options()
    };
    match (!args.offline).then(|| Config::load(&options)) {
        None | Some(Err(ConfigError::NotFound)) => Ok(None),
        Some(config) => Ok(Some(Client::own(&config?))),
    }
}

fn resource_of(object: &Object) -> Option<GroupResource> {
    match (object.group(), object.kind()) {
        ("", "Namespace") => Some(GroupResource::new("", "namespaces")),
        (group @ "apiextensions.k8s.io", "CustomResourceDefinition") => {
            Some(GroupResource::new(group, "customresourcedefinitions"))
        }
        _ => None,
    }
}

async fn survives(
    client: &Client,
    resource: &GroupResource,
    name: &str,
    upgrader: Upgrader,
) -> Result<bool> {
    let mut delete = ResourceAttributes {
        name: name.into(),
        ..ResourceAttributes::new(Verb::Delete, resource)
    };
    let api = if resource.group.is_empty() {
        // The server authorizes a request for a Namespace inside that namespace.
        delete.namespace = name.into();
        "/api/v1".into()
    } else {
        format!("/apis/{}/v1", resource.group)
    };
    if upgrader == Upgrader::Caller && !client.can_i(&delete).await? {
        return Ok(true);
    }
    match client
        .get_json::<Value>(&format!("{api}/{}/{name}", resource.resource))
        .await
    {
        Ok(live) => {
            let annotations = &live["metadata"]["annotations"];
            Ok(annotations[POLICY] == "keep" || annotations["meta.helm.sh/release-name"].is_null())
        }
        Err(status) if status.code == 404 => Ok(true),
        Err(status) => Err(status.into()),
    }
}
