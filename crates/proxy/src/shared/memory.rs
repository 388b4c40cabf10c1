//! The memory that answers hold, for each user and for all, so that large or unread ones are
//! refused before they get the gateway killed.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};

use corral_api::{Status, User};
use corral_upstream::{Allowance, Cap};
use parking_lot::Mutex;

use super::{Limits, Realm};

/// The counts for one kind of answer.
pub(super) struct Memory {
    /// What a refusal calls those answers, and what it advises.
    words: [&'static str; 2],
    /// The keys under `limits`, for one user and for all.
    keys: [&'static str; 2],
    total: Arc<AtomicUsize>,
    /// A count lives while a request or an answer of its payer does.
    by_payer: Mutex<HashMap<String, Weak<AtomicUsize>>>,
}

impl Realm {
    /// What the objects of a merged list by `user` count against.
    pub(crate) fn allowance(&self, user: &User) -> Allowance {
        let limits = self.directory.limits();
        (self.list_memory).allowance(user, limits.list_bytes, limits.total_list_bytes)
    }

    /// What the bytes of a stream count against, until `user` has read them.
    pub(crate) fn backlog(&self, user: &User) -> Allowance {
        let limits = self.directory.limits();
        (self.stream_memory).allowance(user, limits.stream_bytes, limits.total_stream_bytes)
    }
}

impl Memory {
    pub(super) fn of_lists() -> Self {
        Self::new(["lists", "list in pages"], ["listMiB", "totalListMiB"])
    }

    pub(super) fn of_streams() -> Self {
        Self::new(
            ["unread watches and logs", "close those that nothing reads"],
            ["streamMiB", "totalStreamMiB"],
        )
    }

    fn new(words: [&'static str; 2], keys: [&'static str; 2]) -> Self {
        Self {
            words,
            keys,
            total: Arc::default(),
            by_payer: Mutex::default(),
        }
    }

    fn allowance(&self, user: &User, each: usize, total: usize) -> Allowance {
        let [what, advice] = self.words;
        let cap = |held, most: usize, whose: &str, key: &str| {
            let message = format!(
                "too many requests: the {what} of {whose} leave no room within the gateway's limits.{key} of {}; try again, {advice}, or ask its admin for more",
                most >> 20
            );
            let refusal = Status::new(429, message);
            Cap {
                held,
                most,
                refusal,
            }
        };
        let (payer, [own_key, total_key]) = (Limits::payer(user), self.keys);
        Allowance::new(
            cap(self.count_of(payer), each, &format!("{payer:?}"), own_key),
            cap(self.total.clone(), total, "all users", total_key),
        )
    }

    fn count_of(&self, payer: &str) -> Arc<AtomicUsize> {
        let mut counts = self.by_payer.lock();
        if let Some(count) = counts.get(payer).and_then(Weak::upgrade) {
            return count;
        }
        if counts.len() == counts.capacity() {
            counts.retain(|_, count| count.strong_count() > 0);
        }
        let count = Arc::default();
        counts.insert(payer.to_owned(), Arc::downgrade(&count));
        count
    }
}
