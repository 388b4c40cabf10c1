//! Changes to an object on its way to the server. What an edit does not name keeps its bytes, so
//! fields that we do not know survive, and an object that needs no change is left exactly as it was.

mod json;
mod protobuf;

use corral_api::{Encoding, WebhookLimits};

use crate::Malformed;

/// One change to the body of a write.
///
/// ```
/// use corral_api::Encoding;
/// use corral_wire::Edit;
///
/// let label = Edit::Label { key: "team", value: "a" };
/// let edited = label.apply(Encoding::Json, br#"{"metadata":{},"big":1e400}"#)?;
/// assert_eq!(edited, br#"{"metadata":{"labels":{"team":"a"}},"big":1e400}"#);
/// # Ok::<(), corral_wire::Malformed>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Edit<'a> {
    /// Sets a label, unless the object states that key.
    Label {
        /// The label's key.
        key: &'a str,
        /// Its value.
        value: &'a str,
    },
    /// Replaces `metadata.namespace`, if it has a certain value.
    Namespace {
        /// That value.
        from: &'a str,
        /// The new one.
        to: &'a str,
    },
    /// Limits each webhook of a configuration whose `clientConfig` has a Service or a URL.
    ///
    /// One with neither is part of an apply that only sets the CA. A selector is replaced as a whole,
    /// so adding ours there would wipe out the one that the webhook has.
    Webhooks {
        /// What each must have.
        limits: &'a WebhookLimits,
        /// Whether they are mutating ones, whose protobuf fields have other numbers.
        mutating: bool,
    },
}

impl Edit<'_> {
    /// `body`, with this change.
    pub fn apply(self, encoding: Encoding, body: &[u8]) -> Result<Vec<u8>, Malformed> {
        match encoding {
            Encoding::Json => json::apply(self, body),
            Encoding::Protobuf => protobuf::apply(self, body),
        }
    }
}
