//! Failures as Kubernetes clients expect them.

use serde::Deserialize;

/// A failure. Its code is also the HTTP code that it is sent with.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, thiserror::Error)]
#[error("{message}")]
#[serde(default)]
pub struct Status {
    /// The HTTP code.
    pub code: u16,
    /// The word that clients switch on, such as `Expired`.
    pub reason: String,
    /// The cause and the next step, for people.
    pub message: String,
}

impl Status {
    /// A failure with the reason that the API server gives for `code`.
    pub fn new(code: u16, message: impl Into<String>) -> Self {
        let reason = match code {
            400 => "BadRequest",
            401 => "Unauthorized",
            403 => "Forbidden",
            404 => "NotFound",
            405 => "MethodNotAllowed",
            406 => "NotAcceptable",
            410 => "Expired",
            422 => "Invalid",
            423 => "Locked",
            429 => "TooManyRequests",
            503 => "ServiceUnavailable",
            408 | 504 => "Timeout",
            _ => "InternalError",
        };
        Self {
            code,
            reason: reason.to_owned(),
            message: message.into(),
        }
    }

    /// 410: the client must list again.
    pub fn expired(message: impl Into<String>) -> Self {
        Self::new(410, message)
    }

    /// Whether the same request may succeed if it is simply made again.
    pub fn is_transient(&self) -> bool {
        matches!(self.code, 429 | 500 | 502..=504)
    }
}
