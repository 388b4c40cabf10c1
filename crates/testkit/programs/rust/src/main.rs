//! A kube-rs watcher that prints `seen NAMESPACE/NAME` for the ConfigMaps of all namespaces.
//!
//! It begins with a paged list, or with a streaming list if given `streaming`. Any error ends it.

use std::pin::pin;

use futures_util::TryStreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::config::KubeConfigOptions;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Config, ResourceExt};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = Client::try_from(Config::from_kubeconfig(&KubeConfigOptions::default()).await?)?;
    let config = match std::env::args().nth(1).as_deref() {
        Some("streaming") => watcher::Config::default().streaming_lists(),
        _ => watcher::Config::default().page_size(1),
    };
    let mut objects = pin!(watcher(Api::<ConfigMap>::all(client), config).touched_objects());
    while let Some(object) = objects.try_next().await? {
        let namespace = object.namespace().unwrap_or_default();
        println!("seen {namespace}/{}", object.name_any());
    }
    Ok(())
}
