//! Connections that switch protocol, as SPDY and WebSocket do. A tunnel copies bytes and reads none.

use std::sync::Arc;

use corral_upstream::Charge;
use http::header::{self, AsHeaderName};
use http::{HeaderMap, HeaderValue};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;

/// A client's wish to switch protocol.
pub(crate) struct Upgrade {
    pub(crate) protocol: HeaderValue,
    /// The client's connection, once it has been answered with 101.
    pub(crate) connection: OnUpgrade,
    /// While this lives a drain waits, and the caller's quota counts a stream.
    pub(crate) busy: (Option<TaskTrackerToken>, Option<Arc<Charge>>),
}

impl Upgrade {
    pub(crate) fn take<B>(
        request: &mut http::Request<B>,
        charge: Option<Arc<Charge>>,
    ) -> Option<Self> {
        let protocol = request.headers().get(header::UPGRADE)?.clone();
        items(request.headers(), header::CONNECTION)
            .find(|item| item.eq_ignore_ascii_case("upgrade"))?;
        Some(Self {
            protocol,
            connection: request.extensions_mut().remove()?,
            busy: (request.extensions_mut().remove(), charge),
        })
    }

    /// Joins the client to `server` until both have closed, or `end` is cancelled.
    pub(crate) async fn tunnel(self, server: OnUpgrade, end: CancellationToken) {
        let _ended = end.clone().drop_guard();
        let _busy = self.busy;
        let Ok((client, server)) = tokio::try_join!(self.connection, server) else {
            return;
        };
        let (mut client, mut server) = (TokioIo::new(client), TokioIo::new(server));
        let copying = tokio::io::copy_bidirectional(&mut client, &mut server);
        if let Some(Err(error)) = end.run_until_cancelled(copying).await {
            tracing::debug!("a tunnel ended: {error}");
        }
    }
}

/// The items of a header that holds a list, on one line or several.
pub(crate) fn items(headers: &HeaderMap, name: impl AsHeaderName) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(name).into_iter();
    let lines = lines.filter_map(|line| line.to_str().ok());
    lines
        .flat_map(|line| line.split(','))
        .map(str::trim)
        .filter(|item| !item.is_empty())
}
