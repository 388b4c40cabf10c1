//! Every role and binding of a cluster. A part that cannot be read is an error, never a gap.

use anyhow::{Context, Result, anyhow};
use corral_api::Query;
use corral_manifest::{Access, Object};
use corral_upstream::{ApiError, Client, Config, JSON};
use serde_json::{Map, Value};

use crate::discovery;

const VERSION: &str = "rbac.authorization.k8s.io/v1";
const KINDS: [&str; 4] = ["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"];

pub(super) async fn read(config: &Config) -> Result<Access> {
    let (client, server) = (Client::own(config), config.server());
    let mut objects = Vec::new();
    for kind in KINDS {
        objects.extend(list(&client, kind).await.map_err(|error| {
            let remedy = match error {
                ApiError::Forbidden(_) => "; an audit needs `list` on all four RBAC resources, cluster-wide. To see your own rights, run `doctor`",
                _ => "",
            };
            anyhow!("cannot list the {kind}s of {server}: {error}{remedy}")
        })?);
    }
    let mut access = Access::read(&objects, "default")?;
    access.catalog = discovery::catalog(&client)
        .await
        .with_context(|| format!("cannot ask {server} what it serves"))?;
    Ok(access)
}

async fn list(client: &Client, kind: &str) -> Result<Vec<Object>, ApiError> {
    let path = format!("/apis/{VERSION}/{}s", kind.to_lowercase());
    let listing = client.list(&path, Query::default(), JSON).await?;
    let objects = listing.items.into_iter().map(|mut item: Map<_, _>| {
        item.insert("apiVersion".into(), VERSION.into());
        item.insert("kind".into(), kind.into());
        // The authorizer reads the stored rules, whether or not aggregation has caught up.
        item.remove("aggregationRule");
        Value::Object(item).into()
    });
    Ok(objects.collect())
}
