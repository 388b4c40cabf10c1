//! How much one merged list asks for at a time, so that its memory does not grow with the list.
//!
//! The server counts objects and not bytes, so sizes are judged by the answers so far.

use corral_wire::Page;

/// What one upstream page should weigh.
const PAGE_BYTES: usize = 2 << 20;
/// What may be on its way, or waiting for an earlier shard.
const AHEAD_BYTES: usize = 8 << 20;
/// The objects in a page while nothing is known of their size, and the most ever.
const FIRST_LIMIT: usize = 100;
const MOST_LIMIT: usize = 2000;

#[derive(Debug, Default)]
pub(super) struct Appetite {
    answers: usize,
    items: usize,
    /// The bytes of an object, and of an answer. They rise at once, and sink slowly.
    item_bytes: usize,
    answer_bytes: usize,
    /// The bytes of the answers that have arrived and not been taken.
    waiting: usize,
}

impl Appetite {
    /// How many answers have come, and with how many items.
    pub(super) fn seen(&self) -> (usize, usize) {
        (self.answers, self.items)
    }

    /// The limit for the next page of a list that has none.
    pub(super) fn limit(&self) -> usize {
        (PAGE_BYTES.checked_div(self.item_bytes)).map_or(FIRST_LIMIT, |n| n.clamp(1, MOST_LIMIT))
    }

    /// Whether there is room for one more answer than those `in_flight`.
    pub(super) fn has_room(&self, in_flight: usize) -> bool {
        self.waiting + (in_flight + 1) * self.answer_bytes <= AHEAD_BYTES
    }

    pub(super) fn arrived(&mut self, answer: Option<&Page>) {
        self.answers += 1;
        let Some(page) = answer else { return };
        let (count, size) = (page.items.len(), page.size());
        self.items += count;
        self.waiting += size;
        if let Some(each) = size.checked_div(count) {
            self.item_bytes = each.max(self.item_bytes - self.item_bytes / 4);
        }
        // After a page that was cut short, the next may be a full one.
        let next = match page.continue_token {
            Some(_) => PAGE_BYTES,
            None => size,
        };
        self.answer_bytes = next.max(self.answer_bytes - self.answer_bytes / 4);
    }

    pub(super) fn taken(&mut self, page: &Page) {
        self.waiting -= page.size();
    }
}
