//! Keeps the index current, with a watcher of each kind that uses the gateway's own account.

use std::time::Duration;

use corral_api::Status;
use corral_upstream::{ApiError, Backoff, WatchEvent, Watcher};
use tokio::time::{Instant, sleep_until};

use crate::objects::Kind;
use crate::state::GatewayState;

/// A watch that ends sooner may never have caught up, so it does not show that the index is current.
const STABLE_AFTER: Duration = Duration::from_secs(2);

/// Applies the events of `watcher` for ever, and records whether `kind` is being kept current.
pub(crate) async fn follow(state: &GatewayState, kind: Kind, mut watcher: Watcher) {
    let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(5));
    // Set while a watch is open that has not yet lasted long enough.
    let mut stable_at = None;
    loop {
        let event = tokio::select! {
            event = watcher.next() => event,
            () = sleep_until(stable_at.unwrap_or_else(Instant::now)), if stable_at.is_some() => {
                stable_at = None;
                state.note_recovery(kind);
                continue;
            }
        };
        let event = event.and_then(|event| match event {
            WatchEvent::Closed if stable_at.is_some() => {
                Err(Status::new(502, "the watch ended as soon as it opened").into())
            }
            event => Ok(event),
        });
        match event {
            Ok(WatchEvent::Opened) => stable_at = Some(Instant::now() + STABLE_AFTER),
            Ok(event) => state.apply(kind, event),
            Err(error) => {
                if !matches!(error, ApiError::Gone(_)) {
                    tracing::warn!("cannot follow {kind:?}s: {error}");
                }
                stable_at = None;
                state.note_failure(kind, error.into());
                backoff.pause().await;
            }
        }
    }
}
