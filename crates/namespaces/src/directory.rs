//! The list of namespaces to choose from: the Namespace list, or else OpenShift's projects.
//!
//! However many namespaces there are, this costs one watch, or one list at each poll.

use std::time::Duration;

use corral_api::{PartialObjectMetadata, Query};
use corral_upstream::{ApiError, Client, METADATA, WatchEvent, Watcher};
use tokio::{
    sync::{mpsc::Sender, watch},
    time::sleep,
};

use super::{
    POLL, new_backoff,
    store::{Change, Directory, Event},
};

const PROJECTS: &str = "/apis/project.openshift.io/v1/projects";
/// A list of projects has no resource version to watch from, so it is polled.
const PROJECT_POLL: Duration = Duration::from_secs(4);

/// Reports the list and its changes for ever. A refused list is tried again only while `needed` is
/// true, so that a proxy whose scope has only plain names does not fill the audit log with 403s.
pub(super) async fn follow(
    client: Client,
    events: Sender<Event>,
    mut needed: watch::Receiver<bool>,
) {
    let mut watcher = Watcher::new(&client, "/api/v1/namespaces", Query::default(), METADATA);
    let mut backoff = new_backoff();
    loop {
        let is_listing = watcher.needs_list();
        let error = match watcher.next::<PartialObjectMetadata>().await {
            Ok(WatchEvent::Listed(all)) => {
                let all = all.into_iter().map(|item| item.metadata).collect();
                _ = events.send(Event::Listed(Directory::Namespaces, all)).await;
                continue;
            }
            Ok(event) => {
                match Change::of(event) {
                    Some(change) => _ = events.send(Event::Watched(change)).await,
                    None if watcher.is_open() => {}
                    None => backoff.pause().await,
                }
                continue;
            }
            Err(error) if is_listing && error.is_forbidden_or_not_found() => {
                poll_projects(&client, &events).await
            }
            Err(error) => error,
        };
        let is_refused = error.is_forbidden_or_not_found();
        if !is_listing {
            // Only a list shows whether the server is down, or whether only the watch is refused.
            tracing::debug!("the watch of namespaces ended: {error}");
            watcher.restart_from(None);
        } else if !is_refused {
            _ = events.send(Event::ListFailed(error)).await;
        } else {
            _ = events.send(Event::Refused).await;
            if !*needed.borrow() {
                match needed.wait_for(|needed| *needed).await {
                    Ok(_) => continue,
                    Err(_) => return,
                }
            }
        }
        match is_refused {
            true => sleep(POLL).await,
            false => backoff.pause().await,
        }
    }
}

/// Reports the list of projects at intervals, and returns the first error.
async fn poll_projects(client: &Client, events: &Sender<Event>) -> ApiError {
    loop {
        match client.list_metadata(PROJECTS, Query::default()).await {
            Ok(all) => _ = events.send(Event::Listed(Directory::Projects, all)).await,
            Err(error) => return error,
        }
        sleep(PROJECT_POLL).await;
    }
}
