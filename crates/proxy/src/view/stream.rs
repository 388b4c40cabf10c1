//! Drives one merged watch: what the lanes report goes through the merge and out to the client.

use std::{pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use corral_api::{Encoding, Revision, Status};
use corral_scope::{Arrival, History, Output, WatchMerge};
use corral_wire::{Event, EventType, EventWriter, Page, status};
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
    time::{Instant, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    gather::Rest,
    lane::{Lanes, Report},
    outbox::{Gone, Outbox},
    recheck,
    viewpoint::Notice,
    watch::Opened,
};

/// How many reports of lanes may wait.
const QUEUE: usize = 32;
/// Timers fire on whole milliseconds and never early, so the hold is cut by one to fit the window.
const TIMER_TICK: Duration = Duration::from_millis(1);

/// How long the upstream watches wait for a snapshot to be sent. The server keeps about 75 s of events.
const LANES_WAIT: Duration = Duration::from_secs(15);

/// Why a stream stops.
enum Stop {
    /// What is held stays unsent, since earlier events may be on their way. Resuming brings it.
    Quietly,
    /// What is held goes out first, since there may be nothing to resume: no resource, or no proxy.
    Flushed,
    With(Status),
}

impl<E: Into<Status>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::With(error.into())
    }
}

impl From<Gone> for Stop {
    fn from(_: Gone) -> Self {
        Self::Quietly
    }
}

struct Stream {
    lanes: Arc<Lanes>,
    merge: WatchMerge<Event>,
    writer: EventWriter,
    bookmarks: bool,
    born: Instant,
    reports: mpsc::Receiver<(usize, Report)>,
    notices: watch::Receiver<Notice>,
    outbox: Outbox,
    drain: CancellationToken,
    /// Dropping these closes the upstream watches.
    tasks: JoinSet<()>,
}

/// Starts the stream, which runs until it ends or the receiver is dropped.
pub(super) fn start(
    opened: Opened,
    bookmarks: bool,
    window: Duration,
    drain: CancellationToken,
) -> Result<mpsc::Receiver<Bytes>, Status> {
    let Opened {
        lanes,
        epoch,
        encoding,
        positions,
        mut parts,
        existing,
        rest,
        end_mark,
    } = opened;
    let read = &lanes.read;
    let notices = read.viewpoint.notices.subscribe();
    // Only watched views follow the scope, and it may have changed while this one was opening.
    read.viewpoint.doubt_exclusions();
    recheck::catch_up(&read.tenant, &read.viewpoint);
    // Or a watch that is shorter than the window would never deliver.
    let window = lanes.deadline.map_or(window, |deadline| {
        window.min(deadline.saturating_duration_since(Instant::now()) / 2)
    });
    let window = window.saturating_sub(TIMER_TICK);
    let names: Vec<_> = parts.iter().map(|(part, _)| part.clone()).collect();
    let merge = read.viewpoint.with(|history| {
        history
            .check(epoch)
            .map(|()| WatchMerge::open(history, &read.selectors(), &names, &positions, window))
    })?;
    let (report, reports) = mpsc::channel(QUEUE);
    let writer = EventWriter::new(
        existing.as_ref().map(|page| page.shape.clone()),
        read.hide_row_objects,
    );
    let (outbox, receiver) = Outbox::new(read.backlog.clone());
    let mut stream = Stream {
        lanes,
        merge,
        writer,
        bookmarks,
        born: Instant::now(),
        reports,
        notices,
        outbox,
        drain,
        tasks: JoinSet::new(),
    };
    tokio::spawn(async move {
        let Err(stop) = async {
            let lanes = stream.lanes.clone();
            // Opening them would hold up the objects that the client waits for.
            let (sent, all_sent) = oneshot::channel::<()>();
            let opening = async move {
                let mut sent = pin!(timeout(LANES_WAIT, all_sent));
                // One is open already. Without room to leave it unread, it is opened again later.
                if lanes.leaving_unread(&mut sent).await.is_err() {
                    parts.iter_mut().for_each(|(_, open)| *open = None);
                    _ = sent.await;
                }
                let mut tasks = JoinSet::new();
                for (index, (part, connection)) in parts.into_iter().enumerate() {
                    let (lanes, from) = (lanes.clone(), positions.start(&part));
                    tasks.spawn(lanes.run(
                        (index, part),
                        from,
                        connection,
                        encoding,
                        report.clone(),
                    ));
                }
                Ok(tasks)
            };
            let sending = async {
                stream
                    .send_existing(existing, rest, end_mark)
                    .await
                    .map(|()| drop(sent))
            };
            stream.tasks = tokio::try_join!(sending, opening)?.1;
            stream.follow().await
        }
        .await;
        stream.finish(stop, encoding).await;
    });
    Ok(receiver)
}

impl Stream {
    async fn send_existing(
        &mut self,
        mut page: Option<Page>,
        mut rest: Option<Rest>,
        end_mark: Option<Revision>,
    ) -> Result<(), Stop> {
        while let Some(Page { items, .. }) = page.take() {
            for item in items {
                let frame = self.writer.item("ADDED", &item)?;
                self.outbox.add(self.lanes.read.backlog.hold(frame)?);
                if self.outbox.is_full() {
                    self.outbox.send().await?;
                }
            }
            if let Some(rest) = &mut rest {
                self.outbox.send().await?;
                page = rest.next().await?;
            }
        }
        if let Some(revision) = end_mark {
            self.outbox.add(self.writer.bookmark(revision, true)?);
        }
        Ok(self.outbox.send().await?)
    }

    async fn follow(&mut self) -> Result<std::convert::Infallible, Stop> {
        loop {
            // What has arrived goes into the hold first, so that it is put in order.
            for _ in 0..QUEUE {
                let Ok((lane, report)) = self.reports.try_recv() else {
                    break;
                };
                self.take(lane, report)?;
            }
            self.release(self.born.elapsed()).await?;
            let ripe = self
                .merge
                .deadline()
                .and_then(|age| self.born.checked_add(age));
            tokio::select! {
                biased;
                () = until(self.lanes.deadline) => return Err(Stop::Quietly),
                () = self.drain.cancelled() => return Err(Stop::Flushed),
                () = self.outbox.closed() => return Err(Stop::Quietly),
                Ok(()) = self.notices.changed() => {
                    if *self.notices.borrow() == Notice::Unverifiable {
                        return Err(Stop::Quietly);
                    }
                }
                Some((lane, report)) = self.reports.recv() => self.take(lane, report)?,
                () = until(ripe) => {}
            }
        }
    }

    fn take(&mut self, lane: usize, report: Report) -> Result<(), Stop> {
        let events = match report {
            Report::Events(events) => events,
            Report::Connected(connected) => {
                self.merge.set_connected(lane, connected);
                return Ok(());
            }
            Report::End(error) => return Err(error.map_or(Stop::Flushed, Stop::With)),
        };
        self.merge.set_connected(lane, true);
        let (now, filter) = (self.born.elapsed(), self.lanes.layout.filter());
        for event in events {
            self.writer.learn(&event)?;
            let (revision, size) = (event.revision.unwrap_or_default(), event.size());
            let arrival = match &filter {
                _ if event.kind == EventType::Bookmark => Arrival::Bookmark,
                Some(scope) if !scope.contains(&event.home) => Arrival::Filtered,
                _ => Arrival::Event(event, size),
            };
            self.merge.handle(lane, revision, arrival, now)?;
        }
        Ok(())
    }

    /// Writes all that has waited long enough by the stream's age `now`.
    async fn release(&mut self, now: Duration) -> Result<(), Stop> {
        let read = self.lanes.read.clone();
        loop {
            let outcome = read.viewpoint.with(|history| self.fill(history, now));
            let more = self.outbox.is_full();
            if !self.outbox.is_empty() {
                read.check_tenure().map_err(|_| Stop::Quietly)?;
                self.outbox.send().await?;
            }
            if outcome.is_err() || !more {
                return outcome;
            }
        }
    }

    /// Takes frames out of the merge, until it has no more or the outbox is full.
    fn fill(&mut self, history: &mut History, now: Duration) -> Result<(), Stop> {
        while !self.outbox.is_full()
            && let Some(output) = self.merge.poll(history, now)?
        {
            self.outbox.add(match output {
                Output::Event(event) => self.writer.forward(event)?,
                Output::Bookmark(revision) if self.bookmarks => {
                    self.writer.bookmark(revision, false)?
                }
                Output::Bookmark(_) => continue,
            });
        }
        Ok(())
    }

    async fn finish(mut self, stop: Stop, encoding: Encoding) {
        let stop = match stop {
            Stop::Flushed => self.release(Duration::MAX).await.err(),
            stop => Some(stop),
        };
        // Before the client hears of it, as its next list depends on how this ended.
        self.lanes
            .read
            .viewpoint
            .with(|history| self.merge.close(history));
        if let Some(Stop::With(error)) = stop {
            tracing::debug!(resource = %self.lanes.read.target.resource, "a merged watch ends with {}: {error}", error.code);
            self.lanes
                .read
                .metrics
                .watches_expired
                .inc_by((error.code == 410).into());
            self.outbox.add(status::event(encoding, &error));
            _ = self.outbox.send().await;
        }
    }
}

async fn until(moment: Option<Instant>) {
    match moment {
        Some(moment) => sleep_until(moment).await,
        None => std::future::pending().await,
    }
}
