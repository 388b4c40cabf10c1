//! What each user has open, so that one of them cannot use up the gateway.

use std::collections::HashMap;
use std::sync::Arc;

use corral_api::Status;
use parking_lot::Mutex;

/// What one user may have open at once. Past any of these the answer is 429.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// Watches, logs, exec and port-forward sessions, and merged lists.
    pub streams: usize,
    /// The namespaces that merged lists and watches span, added up.
    pub fan_out: usize,
    /// The memory for telling where their watches can resume.
    pub ledger_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            streams: 500,
            fan_out: 10_000,
            ledger_bytes: 64 << 20,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
struct Usage {
    streams: usize,
    fan_out: usize,
}

/// Holds an entry only for users who have something open.
#[derive(Default)]
pub(crate) struct Quotas(Arc<Mutex<HashMap<String, Usage>>>);

/// A part of one user's quota, which is given back on drop.
pub(crate) struct Share {
    all: Arc<Mutex<HashMap<String, Usage>>>,
    user: String,
    taken: Usage,
}

impl Quotas {
    pub(crate) fn stream(&self, user: &str, limits: Limits) -> Result<Share, Status> {
        let streams = 1;
        self.take(
            user,
            Usage {
                streams,
                fan_out: 0,
            },
            limits,
        )
    }

    pub(crate) fn fan_out(
        &self,
        user: &str,
        parts: usize,
        limits: Limits,
    ) -> Result<Share, Status> {
        let fan_out = parts;
        self.take(
            user,
            Usage {
                streams: 0,
                fan_out,
            },
            limits,
        )
    }

    fn take(&self, user: &str, taken: Usage, limits: Limits) -> Result<Share, Status> {
        let mut all = self.0.lock();
        let before = all.get(user).copied().unwrap_or_default();
        let after = Usage {
            streams: before.streams + taken.streams,
            fan_out: before.fan_out + taken.fan_out,
        };
        if taken.streams > 0 && after.streams > limits.streams {
            let what = format!("has {} streams open", before.streams);
            return Err(Limits::exceeded(user, &what, "streams"));
        }
        if taken.fan_out > 0 && after.fan_out > limits.fan_out {
            let what = format!("would be reading {} namespaces at once", after.fan_out);
            return Err(Limits::exceeded(user, &what, "fanOut"));
        }
        all.insert(user.to_owned(), after);
        Ok(Share {
            all: self.0.clone(),
            user: user.to_owned(),
            taken,
        })
    }
}

impl Limits {
    pub(crate) fn exceeded(user: &str, what: &str, key: &str) -> Status {
        let message = format!(
            "too many requests: {user:?} {what}; close some watches, or ask the gateway's admin to raise limits.{key}"
        );
        Status::new(429, message)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut all = self.all.lock();
        if let Some(usage) = all.get_mut(&self.user) {
            usage.streams -= self.taken.streams;
            usage.fan_out -= self.taken.fan_out;
            if *usage == Usage::default() {
                all.remove(&self.user);
            }
        }
    }
}
