//! What each user has open, so that one of them cannot use up the gateway.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use corral_api::{Request, Status, User};
use http::Extensions;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::Realm;
use crate::gate::Caller;
use crate::seats::Seat;

/// What one user may have open at once. Past any of these the answer is 429.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// Requests that end by themselves.
    pub requests: usize,
    /// Watches, logs, and exec and port-forward sessions.
    pub streams: usize,
    /// The namespaces that merged lists and watches span, added up.
    pub fan_out: usize,
    /// The memory for telling where their watches can resume.
    pub ledger_bytes: usize,
    /// The memory for the objects of merged lists.
    pub list_bytes: usize,
    /// The same, for all users together.
    pub total_list_bytes: usize,
    /// The memory for what their watches and logs have brought, and they have not read.
    pub stream_bytes: usize,
    /// The same, for all users together.
    pub total_stream_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            requests: 100,
            streams: 500,
            fan_out: 10_000,
            ledger_bytes: 160 << 20,
            list_bytes: 192 << 20,
            total_list_bytes: 320 << 20,
            stream_bytes: 64 << 20,
            total_stream_bytes: 192 << 20,
        }
    }
}

impl Limits {
    /// Whose limits hold for `user`. The service accounts of a namespace count as one, since
    /// anybody with `edit` there can impersonate as many as they like.
    pub(crate) fn payer(user: &User) -> &str {
        match user.name.rsplit_once(':') {
            Some((namespace, _)) if namespace.starts_with("system:serviceaccount:") => namespace,
            _ => &user.name,
        }
    }

    pub(crate) fn exceeded(payer: &str, key: &str, limit: usize) -> Status {
        let message = format!(
            "too many requests: {payer:?} has reached the gateway's limits.{key} of {limit}; close some watches, or ask its admin for more"
        );
        Status::new(429, message)
    }
}

/// What is counted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Counted {
    Requests,
    Streams,
    FanOut,
}

type Key = (String, Counted);

/// Holds an entry only for what is open.
#[derive(Default)]
pub(super) struct Quotas(Arc<Mutex<HashMap<Key, usize>>>);

/// A part of one user's quota, which is given back on drop.
pub(crate) struct Share {
    all: Arc<Mutex<HashMap<Key, usize>>>,
    key: Key,
    amount: usize,
    attendant: OnceLock<AbortOnDropHandle<()>>,
}

impl Share {
    /// Runs one `task` for at most as long as this lives.
    pub(super) fn attend(&self, task: impl Future<Output = ()> + Send + 'static) {
        (self.attendant).get_or_init(|| AbortOnDropHandle::new(tokio::spawn(task)));
    }
}

impl Realm {
    /// Identifies the caller, and counts their request for as long as the result lives.
    pub(crate) async fn check_in(
        &self,
        caller: &mut Caller,
        request: &Request,
        extensions: &mut Extensions,
    ) -> Result<Arc<Share>, Status> {
        let user = caller.identify().await?;
        // After a takeover everybody comes back at once, and their first lists may wait for the fence.
        if let Some(seat) = extensions.get().and_then(Weak::<Seat>::upgrade) {
            seat.make_known();
        }
        let what = if request.is_long_running() {
            Counted::Streams
        } else {
            Counted::Requests
        };
        let share = Arc::new(self.take(&user, what, 1)?);
        // A tunnel outlives its response.
        extensions.insert(share.clone());
        // For an answer that passes through.
        extensions.insert(self.backlog(&user));
        Ok(share)
    }

    pub(crate) fn take(&self, user: &User, what: Counted, amount: usize) -> Result<Share, Status> {
        let limits = self.directory.limits();
        let (name, limit) = match what {
            Counted::Requests => ("requests", limits.requests),
            Counted::Streams => ("streams", limits.streams),
            Counted::FanOut => ("fanOut", limits.fan_out),
        };
        let key = (Limits::payer(user).to_owned(), what);
        let mut all = self.quotas.0.lock();
        let total = all.get(&key).unwrap_or(&0) + amount;
        if total > limit {
            return Err(Limits::exceeded(&key.0, name, limit));
        }
        all.insert(key.clone(), total);
        Ok(Share {
            all: self.quotas.0.clone(),
            key,
            amount,
            attendant: OnceLock::new(),
        })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut all = self.all.lock();
        match all.get_mut(&self.key) {
            Some(total) if *total > self.amount => *total -= self.amount,
            _ => drop(all.remove(&self.key)),
        }
    }
}
