//! The limits that a caller's requests count against.

use corral_api::Status;
use corral_upstream::Budget;

/// What one user may hold at once. The default has no limit.
#[derive(Default)]
pub struct Quota {
    /// The name under which several identities share these limits. Empty if each has its own.
    pub owner: String,
    /// The bytes of objects that merged lists hold.
    pub lists: Budget,
    /// The bytes that watches and logs have brought, and that their client has not read.
    pub streams: Budget,
    /// The shards that open merged lists and watches span, added up.
    pub fan_out: Budget,
    /// The most bytes that the owner's views may keep for resuming watches, and the refusal past that.
    pub ledger: Option<(usize, Status)>,
}
