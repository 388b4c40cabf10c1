//! Reads a small streamed answer into memory.

use bytes::{Bytes, BytesMut};
use corral_api::Status;
use corral_upstream::Body;
use http::Response;
use http_body_util::BodyExt;

/// Far more than any `Status` or review needs.
const MAX_BYTES: usize = 16 << 20;

pub(crate) async fn whole(response: Response<Body>) -> Result<Response<Bytes>, Status> {
    let (head, mut body) = response.into_parts();
    let mut bytes = BytesMut::new();
    while let Some(frame) = body.frame().await {
        let frame = frame
            .map_err(|error| Status::new(502, format!("the server's answer broke off: {error}")))?;
        bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
        if bytes.len() > MAX_BYTES {
            return Err(Status::new(
                502,
                "the server's answer is larger than 16 MiB",
            ));
        }
    }
    Ok(Response::from_parts(head, bytes.freeze()))
}
