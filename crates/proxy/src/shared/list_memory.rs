//! The memory that merged lists hold, for each user and for all, so that large ones are refused
//! before they get the gateway killed.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};

use corral_api::{Status, User};
use corral_upstream::{Allowance, Cap};
use parking_lot::Mutex;

use super::Limits;

#[derive(Default)]
pub(super) struct ListMemory {
    total: Arc<AtomicUsize>,
    /// A count lives while a request or an answer of its payer does.
    by_payer: Mutex<HashMap<String, Weak<AtomicUsize>>>,
}

impl ListMemory {
    pub(super) fn allowance(&self, user: &User, limits: Limits) -> Allowance {
        let cap = |held, most: usize, whose: &str, key: &str| {
            let message = format!(
                "too many requests: the lists of {whose} have reached the gateway's limits.{key} of {}; try again, list in pages, or ask its admin for more",
                most >> 20
            );
            let refusal = Status::new(429, message);
            Cap {
                held,
                most,
                refusal,
            }
        };
        let payer = Limits::payer(user);
        Allowance::new([
            cap(
                self.count_of(payer),
                limits.list_bytes,
                &format!("{payer:?}"),
                "listMiB",
            ),
            cap(
                self.total.clone(),
                limits.total_list_bytes,
                "all users",
                "totalListMiB",
            ),
        ])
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
