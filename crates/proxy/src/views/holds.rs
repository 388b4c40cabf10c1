//! Makes it visible that a namespace is held back from an identity: by a gauge, in the log, and by
//! an Event on its pod.

use std::{collections::BTreeMap, time::Duration};

use corral_api::Status;
use corral_scope::{Hold, Verdict};
use corral_server::Raised;
use corral_upstream::{ApiError, Client};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::identities::Identity;
use crate::{clock, metrics::Metrics};

/// Shorter than any hold that refuses a write.
const POLL: Duration = Duration::from_millis(500);
/// Every join of a namespace with objects is held for a moment. Only a longer hold gets an Event.
const USUAL_CATCH_UP: Duration = Duration::from_secs(10);
/// An Event names this many namespaces.
const NAMES_SHOWN: usize = 10;

struct Held {
    hold: Hold,
    since: Duration,
    has_event: bool,
    _gauge: Raised,
}

/// Reports the holds of `identity`, for as long as it is polled.
pub(super) async fn report(metrics: &Metrics, identity: &Identity) {
    let (mut activity, mut held) = (
        identity.activity.subscribe(),
        BTreeMap::<String, Held>::new(),
    );
    loop {
        let now = clock::now();
        let found = holds(identity, now);
        let (user, mut ended) = (&*identity.name, Vec::new());
        held.retain(|namespace, was| {
            let goes_on = found.get(namespace) == Some(&Some(was.hold));
            if !goes_on {
                let (lasted, reason) = (now - was.since, was.hold.label());
                tracing::info!(
                    user,
                    namespace,
                    reason,
                    ?lasted,
                    "a namespace is no longer held back for this reason"
                );
                ended.extend(was.has_event.then(|| namespace.clone()));
            }
            goes_on
        });
        let mut begun = BTreeMap::<Hold, Vec<String>>::new();
        for (namespace, hold) in &found {
            let Some(hold) = *hold else { continue };
            let one = held.entry(namespace.clone()).or_insert_with(|| {
                let (reason, cause) = (hold.label(), hold.cause());
                match hold {
                    Hold::CatchingUp => tracing::info!(
                        user,
                        namespace,
                        reason,
                        "a namespace is held back, because {cause}"
                    ),
                    _ => tracing::warn!(
                        user,
                        namespace,
                        reason,
                        "a namespace is held back, because {cause}"
                    ),
                }
                Held {
                    hold,
                    since: now,
                    has_event: false,
                    _gauge: Raised::new(&metrics.held(hold)),
                }
            });
            if !one.has_event && (hold != Hold::CatchingUp || now - one.since > USUAL_CATCH_UP) {
                one.has_event = true;
                begun.entry(hold).or_default().push(namespace.clone());
            }
        }
        for (hold, namespaces) in begun {
            let message = format!(
                "Held back, because {}: {}",
                hold.cause(),
                names(&namespaces)
            );
            announce(identity, ("Warning", "NamespaceHeldBack"), message);
        }
        if !ended.is_empty() {
            let message = format!("No longer held back: {}", names(&ended));
            announce(identity, ("Normal", "NamespaceReleased"), message);
        }
        if found.is_empty() {
            _ = activity.changed().await;
        } else {
            sleep(POLL).await;
        }
    }
}

/// Each namespace that is held back and why, or `None` for one that soon may be.
fn holds(identity: &Identity, now: Duration) -> BTreeMap<String, Option<Hold>> {
    let mut found = BTreeMap::new();
    for view in identity.views() {
        let (lost, unready) =
            view.with(|state| (state.lost(view.is_watched(), now), state.unready(now)));
        found.extend(
            lost.into_iter()
                .map(|namespace| (namespace, Some(Hold::Suspended))),
        );
        for namespace in unready {
            found.entry(namespace).or_insert(None);
        }
    }
    let verdict = |namespace: &str| {
        let views = identity.readiness(namespace, now);
        Verdict::of(&views, identity.first_write(namespace, now), now)
    };
    for (namespace, hold) in found.iter_mut().filter(|(_, hold)| hold.is_none()) {
        let is_held = verdict(namespace) == Verdict::Refuse(Hold::CatchingUp);
        *hold = is_held.then_some(Hold::CatchingUp);
    }
    // A departure is trouble only once it has cost the client a write.
    let mut departed = identity.refused_departures.lock();
    departed.retain(|namespace| verdict(namespace) == Verdict::Refuse(Hold::Departed));
    found.extend((departed.iter()).map(|namespace| (namespace.clone(), Some(Hold::Departed))));
    found
}

fn names(namespaces: &[String]) -> String {
    match namespaces.split_at_checked(NAMES_SHOWN) {
        Some((shown, more @ [_, ..])) => format!("{} and {} more", shown.join(", "), more.len()),
        _ => namespaces.join(", "),
    }
}

fn announce(identity: &Identity, kind: (&'static str, &'static str), message: String) {
    let client = identity.reviewer();
    tokio::spawn(async move {
        if let Err(error) = write_event(&client, kind, message).await {
            tracing::debug!("cannot write an Event on the pod: {}", Status::from(error));
        }
    });
}

/// Writes an Event on the pod to which the client's token is bound, if there is one.
async fn write_event(
    client: &Client,
    (kind, reason): (&str, &str),
    message: String,
) -> Result<(), ApiError> {
    let Some(pod) = client.pod().await? else {
        return Ok(());
    };
    let time = jiff::Timestamp::now();
    let event = json!({
        "metadata": {"name": format!("kube-corral.{:x}", time.as_nanosecond())},
        "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid},
        "type": kind,
        "reason": reason,
        "message": message,
        "source": {"component": "kube-corral"},
        "firstTimestamp": time.to_string(),
        "lastTimestamp": time.to_string(),
        "count": 1,
    });
    let path = format!("/api/v1/namespaces/{}/events", pod.namespace);
    client.post_json::<Value>(&path, &event).await.map(drop)
}
