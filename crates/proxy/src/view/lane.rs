//! The upstream watch of one part. It reconnects from its own last version, unseen by the client.

use std::{sync::Arc, time::Duration};

use corral_api::{Encoding, Query, Revision, Status, Verb};
use corral_upstream::{Backoff, full};
use corral_wire::{Event, Malformed};
use http::{Request, header};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout},
};

use super::{
    connection::Connection,
    failure::{Failure, encoding_of},
    layout::Layout,
    read::Read,
    whole::whole,
};
use crate::{metrics::Raised, unread};

/// How long the server has to begin its answer.
const OPEN_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a watch that the client waits for is retried, and how long one that broke.
pub(super) const OPEN_PATIENCE: Duration = Duration::from_secs(3);
const RECONNECT_PATIENCE: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(150);
const LONGEST_PAUSE: Duration = Duration::from_secs(7);
/// A watch that lasted this long did not fail at once.
const HEALTHY_AGE: Duration = Duration::from_secs(2);
/// Where Namespace watches are deaf: how long each lasts at least, and how many may open.
const DEAF_WATCH_SECONDS: usize = 3;
const DEAF_WATCHES_A_SECOND: usize = 100;

/// What a lane tells its stream.
pub(super) enum Report {
    Connected(bool),
    /// These also say that the lane is connected.
    Events(Vec<Event>),
    /// The stream has to end: with this error, or with none where the client should just resume.
    End(Option<Status>),
}

/// What the lanes of one stream share.
pub(super) struct Lanes {
    pub(super) read: Arc<Read>,
    pub(super) layout: Arc<Layout>,
    pub(super) deadline: Option<Instant>,
}

impl Lanes {
    /// Opens the watch of `part`, retrying passing faults for as long as `patience`.
    pub(super) async fn connect(
        &self,
        part: &str,
        from: Revision,
        patience: Duration,
    ) -> Result<Connection, Failure> {
        let (start, mut backoff) = (Instant::now(), Backoff::new(FIRST_PAUSE, LONGEST_PAUSE));
        loop {
            // Boxed, as the task that waits here goes on to live for as long as the watch.
            let outcome = Box::pin(self.open(part, from)).await;
            self.read.record(&self.layout, Verb::Watch, part, &outcome);
            match outcome {
                Err(failure) if failure.status.is_transient() && start.elapsed() < patience => {
                    let answer = failure.original.as_ref().map(|answer| answer.headers());
                    backoff.pause_after(answer).await;
                }
                outcome => return outcome,
            }
        }
    }

    /// Feeds the stream until either of them ends.
    pub(super) async fn run(
        self: Arc<Self>,
        (index, part): (usize, String),
        mut cursor: Revision,
        mut opened: Option<Connection>,
        encoding: Encoding,
        reports: mpsc::Sender<(usize, Report)>,
    ) {
        let report = async |report| drop(reports.send((index, report)).await);
        let (mut was_open, mut backoff) = (false, Backoff::new(FIRST_PAUSE, LONGEST_PAUSE));
        let error = loop {
            let connection = match opened.take() {
                Some(connection) => Ok(connection),
                None => self.connect(&part, cursor, RECONNECT_PATIENCE).await,
            };
            let connection = match connection {
                Ok(connection) if connection.encoding == encoding => connection,
                Ok(_) => {
                    break Some(
                        Malformed::Structure("the parts of one watch differ in encoding").into(),
                    );
                }
                Err(failure) if failure.code() == 403 => {
                    match self.was_revoked(&part, was_open).await {
                        Ok(true) => return self.read.viewpoint.revoke(&self.layout, &part),
                        Ok(false) => break Some(failure.status),
                        Err(_) => break None,
                    }
                }
                // Resuming brings a fresh token, or gets the client the server's own answer.
                Err(failure)
                    if failure.status.is_transient() || matches!(failure.code(), 401 | 404) =>
                {
                    break None;
                }
                Err(failure) => break Some(failure.status),
            };
            was_open = true;
            let (since, before) = (Instant::now(), cursor);
            let open = Raised::new(&self.read.metrics.upstream_watches);
            let error = self
                .relay(connection, &mut cursor, index, &reports)
                .await
                .err();
            drop(open);
            if since.elapsed() > HEALTHY_AGE || cursor > before {
                backoff.reset();
            }
            // A part that only ever fails must not look like a quiet one.
            if backoff.is_at_longest()
                || error.as_ref().is_some_and(|status| !status.is_transient())
            {
                break error;
            }
            report(Report::Connected(false)).await;
            self.read.metrics.upstream_reconnects.inc();
            tracing::debug!(resource = %self.read.target.resource, part, "an upstream watch ended; resuming it at {cursor}");
            backoff.pause().await;
        };
        report(Report::End(error)).await;
    }

    /// Passes on whole events until the connection ends, or the server sends an error. At a gateway
    /// it also hangs up when its caller has too much unread: the server keeps the events meanwhile.
    async fn relay(
        &self,
        mut connection: Connection,
        cursor: &mut Revision,
        index: usize,
        reports: &mpsc::Sender<(usize, Report)>,
    ) -> Result<(), Status> {
        let mut next = tokio::select! {
            biased;
            _ = reports.send((index, Report::Connected(true))) => connection.chunk().await,
            chunk = connection.chunk() => chunk,
        };
        while let Some(chunk) = next {
            // Room comes first, so that a lane which waits for it holds only one chunk.
            let Ok(room) = self.leaving_unread(reports.reserve()).await? else {
                break;
            };
            let mut events = Vec::new();
            let outcome = connection.read_ready(chunk, &mut events);
            let revisions = events.iter().filter_map(|event| event.revision);
            *cursor = revisions.fold(*cursor, Revision::max);
            room.send((index, Report::Events(events)));
            if outcome?.is_break() {
                break;
            }
            next = connection.chunk().await;
        }
        Ok(())
    }

    /// Waits while an upstream watch goes unread. Fails if there is no room for what may pile up.
    pub(super) fn leaving_unread<T>(
        &self,
        event: impl Future<Output = T>,
    ) -> impl Future<Output = Result<T, Status>> {
        unread::wait(&self.read.backlog, self.layout.watch_lane(), event)
    }

    /// Whether a refused watch of `part` means a right that was lost, so that listing again helps.
    /// It does not help a caller who may list the part, and never could watch it.
    async fn was_revoked(&self, part: &str, was_open: bool) -> Result<bool, Failure> {
        Ok(was_open || !Box::pin(self.read.may_list(&self.layout, part)).await?)
    }

    /// `query`, saying when the upstream watch is to end, and whether it gets bookmarks.
    async fn with_lifetime(&self, part: &str, query: Query) -> Query {
        if self.layout.is_by_get(part) && self.read.client.has_deaf_namespace_watches().await {
            // A bookmark would carry the cursor past the changes that only the next watch brings.
            let seconds = self.layout.parts.len() / DEAF_WATCHES_A_SECOND;
            return query.with("timeoutSeconds", seconds.max(DEAF_WATCH_SECONDS));
        }
        let query = query.with("allowWatchBookmarks", true);
        match self
            .deadline
            .map(|deadline| deadline.saturating_duration_since(Instant::now()))
        {
            // The server sends a bookmark just before a deadline, which lets the client resume from there.
            Some(left) => query.with("timeoutSeconds", left.as_secs() + 1),
            None => query,
        }
    }

    async fn open(&self, part: &str, from: Revision) -> Result<Connection, Failure> {
        let read = &self.read;
        let sieve = read.sieve(&self.layout, part, from).await?;
        let _permit = read.tenant.watches_opening.acquire().await;
        let query = read
            .query
            .clone()
            .with("watch", true)
            .with("resourceVersion", from);
        let query = self.with_lifetime(part, query).await;
        let request = Request::get(self.layout.uri(&read.target, part, query))
            .header(header::ACCEPT, read.accept.for_object())
            .header(header::ACCEPT_ENCODING, "identity")
            .body(full(Default::default()))
            .map_err(|error| {
                Status::new(400, format!("cannot make the upstream watch: {error}"))
            })?;
        let answer = async {
            let response = read
                .reader(&self.layout, part)
                .send(request, self.layout.watch_lane())
                .await?;
            if !response.status().is_success() {
                return Err(Failure::from_upstream(whole(response).await?));
            }
            let (head, body) = response.into_parts();
            head.headers
                .get_all(header::WARNING)
                .iter()
                .for_each(|warning| read.warn(warning));
            let encoding = encoding_of(&head.headers)?;
            Ok(Connection::new(encoding, body, sieve, &read.backlog))
        };
        let late = |_| {
            Status::new(
                504,
                format!("the server did not begin a watch within {OPEN_TIMEOUT:?}"),
            )
        };
        timeout(OPEN_TIMEOUT, answer).await.map_err(late)?
    }
}
