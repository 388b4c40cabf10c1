//! A response body that a task writes. It breaks off unless that task says that it is whole, so no
//! client takes a part for all.

use std::task::{Poll, ready};

use bytes::Bytes;
use corral_upstream::{Body, BoxError};
use futures_util::stream;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::sync::mpsc;

const CHUNKS_QUEUED: usize = 2;

/// Takes the chunks, and then `None`.
pub(crate) type Inlet = mpsc::Sender<Option<Bytes>>;

pub(crate) fn open() -> (Inlet, Body) {
    let (inlet, mut chunks) = mpsc::channel::<Option<Bytes>>(CHUNKS_QUEUED);
    let frames = stream::poll_fn(move |context| {
        Poll::Ready(match ready!(chunks.poll_recv(context)) {
            Some(chunk) => chunk.map(Frame::data).map(Ok),
            None => Some(Err(BoxError::from("the answer failed part-way"))),
        })
    });
    (inlet, BodyExt::boxed(StreamBody::new(frames)))
}
