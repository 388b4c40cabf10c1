//! Namespaces followed one at a time, for an identity that may not list them.
//!
//! A Role in X can allow get and watch of the Namespace X. The server does not authorize an open
//! watch again, so it still reports the deletion that takes that Role away.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use corral_api::Status;
use corral_upstream::Client;
use tokio::{
    sync::{Mutex, Semaphore, mpsc::Sender},
    time::{Interval, MissedTickBehavior, interval, sleep},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    POLL,
    knowledge::News,
    metadata::{self, Change},
    new_backoff,
};

const IN_FLIGHT: usize = 8;
/// Repeated requests are this far apart in all, however many namespaces there are.
const PACE: Duration = Duration::from_millis(14);
/// How often to ask again for a namespace that was never readable, if nothing waits on the answer.
const IDLE_POLL: Duration = Duration::from_secs(300);

/// Shorter than the 5 s for which a terminating namespace keeps its RoleBindings.
const DEAF_POLL: Duration = Duration::from_secs(2);

/// A task for each followed namespace.
pub(super) struct Followers {
    shared: Arc<Shared>,
    tasks: BTreeMap<String, AbortOnDropHandle<()>>,
}

struct Shared {
    client: Client,
    news: Sender<News>,
    in_flight: Semaphore,
    pace: Mutex<Interval>,
}

impl Followers {
    pub(super) fn new(client: Client, news: Sender<News>) -> Self {
        let mut pace = interval(PACE);
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let shared = Shared {
            client,
            news,
            in_flight: Semaphore::new(IN_FLIGHT),
            pace: Mutex::new(pace),
        };
        Self {
            shared: Arc::new(shared),
            tasks: BTreeMap::new(),
        }
    }

    /// Follows exactly `names`. `urgent` tells those whose refusal must be retried soon.
    pub(super) fn set(&mut self, names: &BTreeSet<&str>, urgent: impl Fn(&str) -> bool) {
        self.tasks.retain(|name, _| names.contains(name.as_str()));
        for &name in names {
            self.tasks.entry(name.to_owned()).or_insert_with(|| {
                let follower = Follower {
                    shared: self.shared.clone(),
                    name: name.to_owned(),
                    last: None,
                };
                AbortOnDropHandle::new(tokio::spawn(follower.run(urgent(name))))
            });
        }
    }
}

/// One namespace's task.
struct Follower {
    shared: Arc<Shared>,
    name: String,
    last: Option<Result<Change, Status>>,
}

impl Follower {
    async fn run(mut self, mut urgent: bool) {
        let mut backoff = new_backoff();
        loop {
            let answer = self.get().await;
            let fault = answer.as_ref().err().cloned();
            self.report(answer).await;
            urgent |= fault.is_none();
            let fault = match fault {
                None if self.shared.client.has_deaf_namespace_watches().await => {
                    sleep(DEAF_POLL).await;
                    backoff.reset();
                    None
                }
                None => self.watch().await.err(),
                fault => fault,
            };
            match fault.map(|fault| fault.code) {
                Some(403 | 404) => sleep(if urgent { POLL } else { IDLE_POLL }).await,
                _ => backoff.pause().await,
            }
            self.shared.pace.lock().await.tick().await;
        }
    }

    /// Each report has the whole scope worked out again, so a repeated answer makes none.
    async fn report(&mut self, answer: Result<Change, Status>) {
        if self.last.as_ref() != Some(&answer) {
            self.last = Some(answer.clone());
            let _ = self
                .shared
                .news
                .send(News::Followed(self.name.clone(), answer))
                .await;
        }
    }

    async fn get(&self) -> Result<Change, Status> {
        let path = format!("/api/v1/namespaces/{}", self.name);
        let _turn = self.shared.in_flight.acquire().await;
        match metadata::get(&self.shared.client, &path).await {
            Ok(metadata) => Ok(Change::Exists(metadata)),
            Err(status) if status.code == 404 => Ok(Change::Deleted(self.name.clone())),
            Err(status) => Err(status),
        }
    }

    /// Only the legacy path is authorized as a request within the namespace.
    async fn watch(&mut self) -> Result<(), Status> {
        let path = format!("/api/v1/watch/namespaces/{}", self.name);
        let turn = self.shared.in_flight.acquire().await;
        let mut changes = metadata::watch(&self.shared.client, &path, String::new()).await?;
        drop(turn);
        while let Some(change) = metadata::next(&mut changes).await? {
            self.report(Ok(change)).await;
        }
        Ok(())
    }
}
