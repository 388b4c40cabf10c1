//! Why a merged read failed, in a form that the client can act on.

use bytes::Bytes;
use corral_api::{Encoding, Status};
use corral_upstream::status_of;
use corral_wire::Malformed;
use http::{HeaderMap, Response, header};

/// A failure of ours, or the server's.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) status: Status,
    /// The server's own answer, whose details and `Retry-After` clients rely on.
    pub(crate) original: Option<Box<Response<Bytes>>>,
}

impl Failure {
    pub(super) fn from_upstream(response: Response<Bytes>) -> Self {
        let code = response.status().as_u16();
        let status = match encoding_of(response.headers()) {
            Ok(Encoding::Protobuf) => {
                corral_wire::status::parse(Encoding::Protobuf, response.body()).ok()
            }
            _ => None,
        };
        let status =
            status.map_or_else(|| status_of(&response), |status| Status { code, ..status });
        // A 410 may carry a continue token of the server's, which means nothing to a merged list.
        Self {
            status,
            original: (code != 410).then(|| Box::new(response)),
        }
    }

    pub(super) fn code(&self) -> u16 {
        self.status.code
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self {
            status,
            original: None,
        }
    }
}

impl From<Malformed> for Failure {
    fn from(error: Malformed) -> Self {
        Status::from(error).into()
    }
}

/// The encoding of a response. The server may pick any that was acceptable.
pub(crate) fn encoding_of(headers: &HeaderMap) -> Result<Encoding, Malformed> {
    let media_type = headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.to_str().ok());
    media_type
        .and_then(Encoding::of)
        .ok_or(Malformed::Structure("it is neither JSON nor protobuf"))
}
