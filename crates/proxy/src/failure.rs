//! The one place where a failure becomes a response: a JSON `Status` whose code is the HTTP code.
//! Every client reads JSON here, whatever it asked for.

use corral_api::{Encoding, Status};
use corral_upstream::{Body, full};
use http::{HeaderValue, Response, StatusCode, header};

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
