//! `Status` objects on the wire.

use bytes::Bytes;
use corral_api::{Encoding, Status};
use serde_json::json;

use crate::{
    Malformed,
    protobuf::{self, Envelope, Message},
};

/// Reads a `Status` object.
pub fn parse(encoding: Encoding, body: &[u8]) -> Result<Status, Malformed> {
    if encoding == Encoding::Json {
        return Ok(serde_json::from_slice(body)?);
    }
    let status = Envelope::open(body)?.message;
    Ok(Status {
        message: protobuf::text(status, 3)?.to_owned(),
        reason: protobuf::text(status, 4)?.to_owned(),
        code: protobuf::number(status, 6)?.try_into().unwrap_or(500),
    })
}

/// Writes a `Status` object.
pub fn encode(
    encoding: Encoding,
    Status {
        code,
        reason,
        message,
    }: &Status,
) -> Bytes {
    if encoding == Encoding::Json {
        let status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "message": message, "reason": reason, "code": code,
        });
        return status.to_string().into();
    }
    let status = Message::default()
        .bytes(1, "")
        .bytes(2, "Failure")
        .bytes(3, message);
    let status = status.bytes(4, reason).number(6, (*code).into());
    Envelope {
        api_version: "v1",
        kind: "Status",
        message: status.as_ref(),
    }
    .seal()
    .into()
}

/// A whole watch frame that carries `status`.
pub fn event(encoding: Encoding, status: &Status) -> Bytes {
    crate::frame(encoding, "ERROR", &encode(encoding, status))
}
