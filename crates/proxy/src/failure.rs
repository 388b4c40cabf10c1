//! The one place where a failure becomes a response: a JSON `Status` whose code is the HTTP code.
//! Every client reads JSON here, whatever it asked for.

use bytes::Bytes;
use corral_api::{Encoding, Status};
use corral_upstream::{Body, full, status_of};
use corral_wire::Malformed;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header};

pub(crate) fn response(status: &Status) -> Response<Body> {
    let code = StatusCode::from_u16(status.code).ok();
    let code = code.filter(|code| code.is_client_error() || code.is_server_error());
    let code = code.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let status = Status {
        code: code.as_u16(),
        ..status.clone()
    };
    let mut response = Response::new(full(corral_wire::status::encode(Encoding::Json, &status)));
    *response.status_mut() = code;
    let mut set = |name, value| {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value))
    };
    set(header::CONTENT_TYPE, "application/json");
    set(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    if code == StatusCode::TOO_MANY_REQUESTS {
        set(header::RETRY_AFTER, "1");
    }
    response
}

/// A failure of ours, or the server's.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) status: Status,
    /// The server's own answer, whose details and `Retry-After` clients rely on.
    pub(crate) original: Option<Box<Response<Bytes>>>,
}

impl Failure {
    pub(crate) fn from_upstream(response: Response<Bytes>) -> Self {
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

    pub(crate) fn code(&self) -> u16 {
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
