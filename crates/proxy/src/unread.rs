//! Counts what piles up behind a stream whose client is slow.
//!
//! HTTP/2 takes in a window's worth without being asked, and does not tell how much that is. So the
//! whole window counts while an answer is left unread. The one that finds no room for that is the
//! one to end, and not those whose clients keep up.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use corral_api::Status;
use corral_upstream::{Body, BoxError, Budget, ConnectionClass};
use http_body_util::BodyExt;
use tokio::time::timeout;

use crate::pipe::{self, Inlet};

/// A client that takes nothing for this long is dropped, which frees what is held for it.
pub(crate) const STALL: Duration = Duration::from_secs(60);
/// A shorter wait is for a turn to run, and not for a slow client.
const BEHIND: Duration = Duration::from_millis(100);

/// Waits, while nobody reads an answer that comes by `class`. Fails if there is no room for that.
pub(crate) async fn wait<T>(
    backlog: &Budget,
    class: ConnectionClass,
    event: impl Future<Output = T>,
) -> Result<T, Status> {
    let mut event = pin!(event);
    if backlog.is_limited()
        && let Ok(outcome) = timeout(BEHIND, &mut event).await
    {
        return Ok(outcome);
    }
    let _window = backlog.reserve(class.window())?;
    Ok(event.await)
}

/// A long-running answer, which breaks off when `backlog` is full, or its client takes nothing for
/// as long as `patience`.
pub(crate) fn relay(mut body: Body, backlog: Budget, patience: Duration) -> Body {
    let (inlet, relayed) = pipe::open();
    tokio::spawn(async move {
        tokio::select! {
            outcome = pump(&mut body, &backlog, patience, &inlet) => match outcome {
                Ok(()) => {
                    drop(body);
                    _ = inlet.send(None).await;
                }
                Err(error) => tracing::debug!("a stream is broken off: {error}"),
            },
            () = inlet.closed() => {}
        }
    });
    relayed
}

async fn pump(
    body: &mut Body,
    backlog: &Budget,
    patience: Duration,
    inlet: &Inlet,
) -> Result<(), BoxError> {
    while let Some(frame) = body.frame().await {
        let Ok(data) = frame?.into_data() else { break };
        // Copied, since a tiny piece can keep a large buffer alive.
        let chunk = backlog.hold(Bytes::copy_from_slice(&data))?;
        drop(data);
        let sending = inlet.send_timeout(Some(chunk), patience);
        wait(backlog, ConnectionClass::Long, sending).await??;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use corral_upstream::Cap;
    use futures_util::stream;
    use http_body::Frame;
    use http_body_util::StreamBody;
    use tokio::time::sleep;

    use super::*;

    const CHUNKS: usize = 10;

    /// Room for the windows of `count` streams that wait.
    fn room_for(count: usize) -> Budget {
        let cap = |most| Cap {
            held: Default::default(),
            most,
            refusal: Status::new(429, "full"),
        };
        Budget::new(
            cap(count * ConnectionClass::Long.window() + 100),
            cap(usize::MAX),
        )
    }

    fn answer(backlog: &Budget, patience: Duration) -> Body {
        let chunks = stream::iter([b"x"; CHUNKS].map(|x| Ok(Frame::data(Bytes::from_static(x)))));
        relay(StreamBody::new(chunks).boxed(), backlog.clone(), patience)
    }

    async fn length(body: Body) -> Option<usize> {
        Some(body.collect().await.ok()?.to_bytes().len())
    }

    #[tokio::test(start_paused = true)]
    async fn it_is_the_stream_that_waits_without_room_that_breaks() {
        let backlog = room_for(1);
        let first = answer(&backlog, Duration::MAX);
        sleep(2 * BEHIND).await;
        let second = answer(&backlog, Duration::MAX);
        sleep(2 * STALL).await;
        assert_eq!(length(answer(&backlog, STALL)).await, Some(CHUNKS));
        assert_eq!(length(first).await, Some(CHUNKS));
        assert_eq!(length(second).await, None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_stalls_or_leaves_gives_its_room_back() {
        let backlog = room_for(2);
        let has_room = |windows| {
            backlog
                .reserve(windows * ConnectionClass::Long.window())
                .is_ok()
        };
        let (watch, log) = (answer(&backlog, STALL), answer(&backlog, Duration::MAX));
        sleep(STALL / 2).await;
        assert!(!has_room(1));
        sleep(STALL).await;
        assert!(has_room(1) && !has_room(2));
        assert_eq!(length(watch).await, None);
        drop(log);
        sleep(BEHIND).await;
        assert!(has_room(2));
    }
}
