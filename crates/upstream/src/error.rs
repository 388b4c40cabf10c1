//! Failed requests, sorted by what the caller can do about them.

use corral_api::Status;

/// Why a request of our own failed.
///
/// Every variant carries the `Status` that the server sent, or one made here if it sent none. Converting
/// back to a `Status` loses nothing, so the proxy can pass the failure on to its client.
///
/// ```
/// use corral_api::Status;
/// use corral_upstream::ApiError;
///
/// let error = ApiError::from(Status::new(403, "pods is forbidden"));
/// assert!(matches!(error, ApiError::Forbidden(_)));
/// assert_eq!(error.to_string(), "pods is forbidden");
/// assert_eq!(Status::from(error).code, 403);
/// ```
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.status())]
pub enum ApiError {
    /// 401: the credentials were refused, or could not be obtained.
    Unauthorized(Status),
    /// 403: the authorizer or an admission plugin refused the request.
    Forbidden(Status),
    /// 404: the object does not exist, or the server does not serve the path.
    NotFound(Status),
    /// 409: the object already exists, or has changed since it was read.
    Conflict(Status),
    /// 410: the resource version or continue token has expired, so the caller must list again.
    Gone(Status),
    /// The server is busy, failing or unreachable. The same request may succeed later.
    Transient(Status),
    /// Any other failure, such as an invalid request.
    Other(Status),
}

impl ApiError {
    /// The code, reason and message of the failure.
    pub fn status(&self) -> &Status {
        use ApiError::*;
        let (Unauthorized(status) | Forbidden(status) | NotFound(status) | Conflict(status)
        | Gone(status) | Transient(status) | Other(status)) = self;
        status
    }

    /// Whether the server does not offer the request to this user: it is forbidden, or not served.
    pub fn is_forbidden_or_not_found(&self) -> bool {
        matches!(self, Self::Forbidden(_) | Self::NotFound(_))
    }
}

impl From<Status> for ApiError {
    fn from(status: Status) -> Self {
        match status.code {
            401 => Self::Unauthorized(status),
            403 => Self::Forbidden(status),
            404 => Self::NotFound(status),
            409 => Self::Conflict(status),
            410 => Self::Gone(status),
            _ if status.is_transient() => Self::Transient(status),
            _ => Self::Other(status),
        }
    }
}

impl From<ApiError> for Status {
    fn from(error: ApiError) -> Self {
        error.status().clone()
    }
}
