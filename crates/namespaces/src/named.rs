//! Namespaces followed one at a time, for an identity that may not list them.
//!
//! A Role in X can allow get and watch of the Namespace X. The server does not authorize an open
//! watch again, so it still reports the deletion that takes that Role away. A ClusterRole
//! with `resourceNames` outlives X, so its holder gets 404 for a deleted X even after a restart.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use corral_api::PartialObjectMetadata;
use corral_upstream::{ApiError, Client, WatchEvent, Watcher};
use tokio::{
    sync::{Mutex, Semaphore, mpsc::Sender},
    time::{Interval, MissedTickBehavior, interval, sleep},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    POLL, new_backoff,
    store::{Change, Event},
};

/// The start waits for the first answer about each namespace.
const IN_FLIGHT: usize = 32;
/// Repeated requests are this far apart in all, however many namespaces there are.
const PACE: Duration = Duration::from_millis(14);
/// How often to ask again for a namespace that was never readable, if nothing waits on the answer.
const IDLE_POLL: Duration = Duration::from_secs(300);

/// How often to poll a server whose watches of one Namespace miss events. It is shorter than the 5 s for
/// which a terminating namespace keeps its RoleBindings.
const BROKEN_WATCH_POLL: Duration = Duration::from_secs(2);

/// A task for each followed namespace.
pub(super) struct Followers {
    shared: Arc<Shared>,
    tasks: BTreeMap<String, AbortOnDropHandle<()>>,
}

struct Shared {
    client: Client,
    events: Sender<Event>,
    in_flight: Semaphore,
    pace: Mutex<Interval>,
}

impl Followers {
    pub(super) fn new(client: Client, events: Sender<Event>) -> Self {
        let mut pace = interval(PACE);
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let shared = Shared {
            client,
            events,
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
                let follower = follow(self.shared.clone(), name.to_owned(), urgent(name));
                AbortOnDropHandle::new(tokio::spawn(follower))
            });
        }
    }
}

/// Reports the state of the namespace `name` and its changes, for ever.
async fn follow(shared: Arc<Shared>, name: String, mut urgent: bool) {
    // Only the legacy watch path is authorized as a request within the namespace.
    let watch_path = format!("/api/v1/watch/namespaces/{name}");
    let mut watcher = Watcher::object(
        &shared.client,
        &format!("/api/v1/namespaces/{name}"),
        watch_path,
    );
    let (mut backoff, mut last) = (new_backoff(), None);
    loop {
        let is_get = watcher.needs_list();
        let permit = match watcher.is_open() {
            true => None,
            false => Some(shared.in_flight.acquire().await),
        };
        let event = watcher.next::<PartialObjectMetadata>().await;
        drop(permit);
        let is_refused = event
            .as_ref()
            .is_err_and(ApiError::is_forbidden_or_not_found);
        urgent |= event.is_ok();
        let answer = match event {
            Ok(WatchEvent::Listed(mut found)) => Some(Ok(match found.pop() {
                Some(object) => Change::Exists(object.metadata),
                None => Change::Deleted(name.clone()),
            })),
            Ok(event) => Change::of(event).map(Ok),
            // A failed watch says nothing about the namespace. The next GET does.
            Err(error) => is_get.then_some(Err(error)),
        };
        // Each report makes the tracker compute the whole scope again, so repeats are left out.
        if let Some(answer) = answer.filter(|answer| last.as_ref() != Some(answer)) {
            last = Some(answer.clone());
            _ = shared
                .events
                .send(Event::Followed(name.clone(), answer))
                .await;
        }
        if is_refused {
            sleep(if urgent { POLL } else { IDLE_POLL }).await;
        } else if watcher.needs_list() {
            backoff.pause().await;
        } else if is_get && shared.client.namespace_watches_miss_events().await {
            sleep(BROKEN_WATCH_POLL).await;
            watcher.restart_from(None);
            backoff.reset();
            backoff.pause().await;
        } else {
            continue;
        }
        shared.pace.lock().await.tick().await;
    }
}
