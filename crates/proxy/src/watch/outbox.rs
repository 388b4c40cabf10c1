//! The frames of one watch on their way to its client. Those that are ready together go out as one
//! chunk, since a write costs more than a copy. None waits for a later one.

use bytes::Bytes;
use corral_upstream::Budget;
use tokio::sync::mpsc::{self, error::TrySendError};

use crate::unread::STALL;

const CHUNK_BYTES: usize = 60 << 10;
const CHUNKS_QUEUED: usize = 2;

/// The client has gone, or has stopped reading.
pub(crate) struct Gone;

pub(crate) struct Outbox {
    chunks: mpsc::Sender<Bytes>,
    frames: Vec<Bytes>,
    bytes: usize,
    backlog: Budget,
}

impl Outbox {
    pub(crate) fn new(backlog: Budget) -> (Self, mpsc::Receiver<Bytes>) {
        let (chunks, receiver) = mpsc::channel(CHUNKS_QUEUED);
        let (frames, bytes) = (Vec::new(), 0);
        (
            Self {
                chunks,
                frames,
                bytes,
                backlog,
            },
            receiver,
        )
    }

    pub(crate) fn add(&mut self, frame: Bytes) {
        self.bytes += frame.len();
        self.frames.push(frame);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    /// Whether it is time to [send](Self::send), even if more is ready.
    pub(crate) fn is_full(&self) -> bool {
        self.bytes >= CHUNK_BYTES
    }

    pub(crate) async fn send(&mut self) -> Result<(), Gone> {
        self.bytes = 0;
        let chunk = match &std::mem::take(&mut self.frames)[..] {
            [] => return Ok(()),
            [frame] if !self.backlog.is_limited() => frame.clone(),
            frames => self.backlog.hold_again(frames.concat().into()),
        };
        let Err(TrySendError::Full(chunk) | TrySendError::Closed(chunk)) =
            self.chunks.try_send(chunk)
        else {
            return Ok(());
        };
        let sent = self.chunks.send_timeout(chunk, STALL).await;
        sent.map_err(|_| Gone)
    }

    pub(crate) async fn closed(&self) {
        self.chunks.closed().await;
    }
}
