//! The response to a merged list. A large one is written as it is read, and never copied whole.
//!
//! Once the status has gone out, a failure can only break the stream. Its closing bytes are then
//! missing too, so not even a client that overlooks the break can read it as a shorter list.

use std::task::{Poll, ready};

use bytes::Bytes;
use corral_api::Status;
use corral_upstream::{Body, BoxError, full};
use corral_wire::Page;
use futures_util::stream;
use http::{HeaderValue, Response, header};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::sync::mpsc;

use super::{gather::Rest, list::Listed, outbox::STALL, read::Read};

/// A whole list up to this size is one write.
const ONE_WRITE_BYTES: usize = 1 << 20;
const CHUNK_BYTES: usize = 64 << 10;
const CHUNKS_QUEUED: usize = 2;

pub(super) fn respond(read: &Read, listed: Listed) -> Result<Response<Body>, Status> {
    let Listed { mut page, rest, .. } = listed;
    let hide_row_objects = read.hide_row_objects;
    if hide_row_objects && page.shape.is_table() {
        page.hide_row_objects()?;
        for row in &mut page.items {
            *row = read.allowance.hold(row.clone())?;
        }
    }
    let mut headers = read.headers();
    let media_type = HeaderValue::from_static(page.shape.encoding.media_type());
    headers.insert(header::CONTENT_TYPE, media_type);
    // Nothing takes one write back from a client that stops reading, so a gateway keeps it small.
    let one_write = if read.allowance.is_limited() {
        CHUNK_BYTES
    } else {
        ONE_WRITE_BYTES
    };
    let mut response = Response::new(if rest.is_none() && page.size() <= one_write {
        full(page.encode())
    } else {
        let (chunks, receiver) = mpsc::channel(CHUNKS_QUEUED);
        let resource = read.target.resource.clone();
        tokio::spawn(async move {
            tokio::select! {
                outcome = write(page, rest, hide_row_objects, &chunks) => if let Err(status) = outcome {
                    tracing::warn!(%resource, code = status.code, cause = status.message, "a list failed part-way, so its response is broken off");
                },
                () = chunks.closed() => {}
            }
        });
        body(receiver)
    });
    *response.headers_mut() = headers;
    Ok(response)
}

/// Sends the chunks of a list, and then `None`.
async fn write(
    page: Page,
    mut rest: Option<Rest>,
    hide_row_objects: bool,
    chunks: &mpsc::Sender<Option<Bytes>>,
) -> Result<(), Status> {
    let send = async |chunk| {
        let stalled = |_| Status::new(408, "the client stopped reading");
        chunks.send_timeout(chunk, STALL).await.map_err(stalled)
    };
    let mut writer = page.writer();
    let (mut next, mut batch, mut size) = (Some(page), Vec::new(), 0);
    while let Some(page) = next.take() {
        for item in page.items {
            if size >= CHUNK_BYTES {
                send(Some(writer.write(&batch))).await?;
                batch.clear();
                size = 0;
            }
            size += item.len();
            batch.push(item);
        }
        if let Some(rest) = &mut rest {
            next = rest.next().await?;
        }
        if let Some(page) = next.as_mut().filter(|_| hide_row_objects) {
            page.hide_row_objects()?;
        }
    }
    send(Some(writer.finish(&batch))).await?;
    // A client may hang up as soon as it has the last byte.
    drop(send(None).await);
    Ok(())
}

/// A body that fails unless the sender says that it is whole, however the sender ends.
fn body(mut chunks: mpsc::Receiver<Option<Bytes>>) -> Body {
    let frames = stream::poll_fn(move |context| {
        Poll::Ready(match ready!(chunks.poll_recv(context)) {
            Some(chunk) => chunk.map(Frame::data).map(Ok),
            None => Some(Err(BoxError::from("the list failed part-way"))),
        })
    });
    BodyExt::boxed(StreamBody::new(frames))
}
