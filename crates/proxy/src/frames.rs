//! Sends the frames of a watch to a client: as a streamed body, or as WebSocket messages.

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

/// The response to `request`. The receiver is dropped when the client goes.
pub(crate) fn respond(
    request: &mut http::Request<Body>,
    encoding: Encoding,
    mut frames: mpsc::Receiver<Bytes>,
) -> Response<Body> {
    let Some(handshake) = websocket::accept(request) else {
        let chunks = stream::poll_fn(move |context| {
            frames
                .poll_recv(context)
                .map(|frame| frame.map(Frame::data).map(Ok))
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
