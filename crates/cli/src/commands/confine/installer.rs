//! What the cluster serves and what the user may do in it. Asking stores nothing, and a cluster
//! that is configured and does not answer is an error, never a reason to guess.

use anyhow::{Context, Result};
use corral_manifest::confine::{Installer, Options};
use corral_rbac::Rights;
use corral_upstream::{Client, ConfigError};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::RewriteArgs;
use crate::{cluster::rights_in, discovery};

const AT_ONCE: usize = 16;

pub(super) async fn find(args: &RewriteArgs, options: &Options) -> Result<Installer> {
    let scope = &options.scope();
    let office = (options.selection.as_ref()).map(|selection| selection.office(&options.namespace));
    let config = match (!args.offline).then(|| args.cluster.load()) {
        None | Some(Err(ConfigError::NotFound)) => return Ok(Installer::assumed(scope)),
        Some(config) => config?,
    };
    let installer = ask(&Client::own(&config), scope, office).await;
    installer.with_context(|| {
        format!(
            "cannot ask {} what you may do (--offline assumes the built-in admin role)",
            config.server()
        )
    })
}

async fn ask(client: &Client, scope: &[String], office: Option<String>) -> Result<Installer> {
    let reviews = stream::iter(scope).map(|namespace| client.rules(namespace));
    let reviews: Vec<_> = reviews.buffered(AT_ONCE).try_collect().await?;
    if reviews.iter().any(|review| review.incomplete) {
        tracing::warn!(
            "this cluster can't list all of your rights, so the admin may be asked for too much; --offline assumes the built-in admin role"
        );
    }
    let beside_grant = match office {
        Some(office) => rights_in(&client.rules(&office).await?),
        None => Rights::default(),
    };
    let rights = scope
        .iter()
        .cloned()
        .zip(reviews.iter().map(rights_in))
        .collect();
    Ok(Installer {
        catalog: discovery::catalog(client).await?,
        rights,
        beside_grant,
        assumed: false,
    })
}
