//! Sends the frames of a watch to a client: as a streamed body, or as WebSocket messages.

use std::task::{Poll, ready};

use bytes::Bytes;
use corral_api::Encoding;
use corral_upstream::Body;
use corral_wire::unframe;
use futures_util::stream;
use http::{HeaderValue, Response, header};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::sync::mpsc;

use crate::websocket;

/// Frames are joined into one write until it is this large.
const BATCH_BYTES: usize = 48 << 10;

/// The response to `request`. The receiver is dropped when the client goes.
pub(crate) fn respond(
    request: &mut http::Request<Body>,
    encoding: Encoding,
    mut frames: mpsc::Receiver<Bytes>,
) -> Response<Body> {
    let Some(handshake) = websocket::accept(request) else {
        let chunks = stream::poll_fn(move |context| {
            let first = ready!(frames.poll_recv(context));
            Poll::Ready(first.map(|first| Ok(Frame::data(with_waiting(first, &mut frames)))))
        });
        let mut response = Response::new(StreamBody::new(chunks).boxed());
        let media_type = HeaderValue::from_static(encoding.stream_type());
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, media_type);
        return response;
    };
    let (sender, messages) = mpsc::channel(1);
    tokio::spawn(async move {
        loop {
            tokio::select! {
                frame = frames.recv() => match frame {
                    Some(frame) => drop(sender.send(unframe(encoding, &frame)).await),
                    None => break,
                },
                () = sender.closed() => break,
            }
        }
    });
    handshake.respond(messages, encoding == Encoding::Protobuf)
}

/// `first`, and the frames that are already waiting behind it. Each write costs more than a copy.
fn with_waiting(first: Bytes, frames: &mut mpsc::Receiver<Bytes>) -> Bytes {
    if frames.is_empty() {
        return first;
    }
    let (mut size, mut batch) = (first.len(), vec![first]);
    while size < BATCH_BYTES
        && let Ok(frame) = frames.try_recv()
    {
        size += frame.len();
        batch.push(frame);
    }
    batch.concat().into()
}
