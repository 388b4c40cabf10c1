//! The list of namespaces to choose from: the Namespace list, or else OpenShift's projects.
//!
//! However many namespaces there are, this costs one watch, or one list at each poll.

use std::time::Duration;

use corral_api::Status;
use corral_upstream::Client;
use tokio::{
    sync::{mpsc::Sender, watch},
    time::sleep,
};

use super::{
    POLL,
    knowledge::{Directory, News},
    metadata, new_backoff,
};

const NAMESPACES: &str = "/api/v1/namespaces";
const PROJECTS: &str = "/apis/project.openshift.io/v1/projects";
/// A list of projects has no resource version to watch from, so it is polled.
const PROJECT_POLL: Duration = Duration::from_secs(4);

/// Reports the list and its changes for ever. A refusal is tried again only while `needed`,
/// so that a proxy with plain names does not fill the audit log with 403s.
pub(super) async fn follow(client: Client, news: Sender<News>, mut needed: watch::Receiver<bool>) {
    let mut backoff = new_backoff();
    loop {
        let fault = match metadata::list(&client, NAMESPACES).await {
            Ok((all, resource_version)) => {
                let _ = news.send(News::Listed(Directory::Namespaces, all)).await;
                let fault = watch_namespaces(&client, &news, resource_version).await;
                tracing::debug!("the watch of namespaces ended: {fault}");
                if is_refusal(&fault) {
                    sleep(POLL).await;
                } else {
                    backoff.pause().await;
                }
                continue;
            }
            Err(refusal) if is_refusal(&refusal) => match poll_projects(&client, &news).await {
                fault if is_refusal(&fault) => refusal,
                fault => fault,
            },
            Err(fault) => fault,
        };
        if !is_refusal(&fault) {
            let _ = news.send(News::Unanswered(fault)).await;
            backoff.pause().await;
            continue;
        }
        let _ = news.send(News::Refused).await;
        if *needed.borrow() {
            sleep(POLL).await;
        } else if needed.wait_for(|needed| *needed).await.is_err() {
            return;
        }
    }
}

fn is_refusal(status: &Status) -> bool {
    matches!(status.code, 403 | 404)
}

/// Resumes after each orderly end, and returns the first fault.
async fn watch_namespaces(client: &Client, news: &Sender<News>, mut from: String) -> Status {
    let mut backoff = new_backoff();
    loop {
        match relay(client, news, from).await {
            Ok(reached) => from = reached,
            Err(fault) => return fault,
        }
        backoff.pause().await;
    }
}

async fn relay(client: &Client, news: &Sender<News>, from: String) -> Result<String, Status> {
    let mut changes = metadata::watch(client, NAMESPACES, from).await?;
    while let Some(change) = metadata::next(&mut changes).await? {
        let _ = news.send(News::Watched(change)).await;
    }
    Ok(changes.resource_version().to_owned())
}

async fn poll_projects(client: &Client, news: &Sender<News>) -> Status {
    loop {
        match metadata::list(client, PROJECTS).await {
            Ok((all, _)) => drop(news.send(News::Listed(Directory::Projects, all)).await),
            Err(fault) => return fault,
        }
        sleep(PROJECT_POLL).await;
    }
}
