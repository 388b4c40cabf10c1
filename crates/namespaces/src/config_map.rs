//! The ConfigMap behind a mounted namespaces file, followed on the API server.
//!
//! The kubelet takes a minute or more to deliver a change to the file. So the file counts only for
//! as long as the server refuses the ConfigMap, or does not have it.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use corral_api::{NamespacePattern, Query};
use corral_upstream::{Client, JSON, WatchEvent, Watcher};
use serde::Deserialize;
use tokio::{sync::mpsc::Sender, time::sleep};

use super::{POLL, file, store::Event};

/// It does not grow, so that a change arrives soon after an outage too.
const RETRY: Duration = Duration::from_secs(2);

/// Where a mounted namespaces file comes from. Its key is the file's name.
#[derive(Debug, Clone)]
pub struct ConfigMap {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

#[derive(Deserialize)]
struct Contents {
    #[serde(default)]
    data: BTreeMap<String, String>,
}

/// Reports the entries at once, and then each change. `None` hands the scope back to the file.
pub(super) async fn follow(client: Client, map: ConfigMap, file: PathBuf, events: Sender<Event>) {
    let path = format!("/api/v1/namespaces/{}/configmaps", map.namespace);
    let query = Query::default().with("fieldSelector", format!("metadata.name={}", map.name));
    let mut watcher = Watcher::new(&client, &path, query, JSON);
    let key = file.file_name().unwrap_or_default().to_string_lossy();
    let mut last = None::<Option<Vec<NamespacePattern>>>;
    loop {
        let is_list = watcher.needs_list();
        let (contents, pause) = match watcher.next::<Contents>().await {
            Ok(WatchEvent::Listed(mut found)) => (Some(found.pop()), None),
            Ok(WatchEvent::Applied(contents)) => (Some(Some(contents)), None),
            Ok(WatchEvent::Opened) => continue,
            // The kubelet keeps the file of a deleted ConfigMap too.
            Ok(WatchEvent::Deleted(_)) => continue,
            Ok(WatchEvent::Closed) => (None, Some(RETRY)),
            // One who may list it but not watch it polls, and does not go back to the file.
            Err(error) if error.is_forbidden_or_not_found() => {
                (is_list.then_some(None), Some(POLL))
            }
            Err(error) => {
                tracing::debug!("cannot follow the ConfigMap {}: {error}", map.name);
                (None, Some(RETRY))
            }
        };
        let reading = contents.map(|contents| {
            let text = contents.and_then(|mut contents| contents.data.remove(&*key));
            text.map(|text| file::parse(&file, text.as_bytes()))
                .transpose()
        });
        let entries = match reading {
            Some(Ok(entries)) => Some(entries),
            // The file's follower warns of a bad version, once the kubelet has delivered it.
            _ => last.is_none().then_some(None),
        };
        if let Some(entries) = entries.filter(|entries| last.as_ref() != Some(entries)) {
            last = Some(entries.clone());
            if events.send(Event::ConfigMap(entries)).await.is_err() {
                return;
            }
        }
        if let Some(pause) = pause {
            sleep(pause).await;
        }
    }
}
