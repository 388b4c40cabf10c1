//! Where the items of a merged list wait to be sent.
//!
//! An item keeps alive the whole answer that it came in, and the allocator seldom gives a thousand
//! small answers back to the system. So the items of a long list are copied into large blocks.

use bytes::{Bytes, BytesMut};

use super::Shards;

/// Up to here, items stay where they are.
const LOOSE_BYTES: usize = 2 << 20;
/// glibc maps anything of this size on its own, and unmaps it when it is freed. The part that is
/// never written takes no memory.
const BLOCK_BYTES: usize = 32 << 20;

#[derive(Debug, Default)]
pub(super) struct Store {
    bytes: usize,
    block: BytesMut,
}

impl Store {
    /// How many bytes it has been given.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The same bytes as `item`, in a place where they can stay.
    pub(super) fn keep(&mut self, item: Bytes, shards: &Shards) -> Bytes {
        self.bytes += item.len();
        if shards.counted {
            return item;
        }
        if self.bytes <= LOOSE_BYTES {
            // What a filter picks may be all that is wanted of its answer.
            return if shards.filter.is_some() {
                Bytes::copy_from_slice(&item)
            } else {
                item
            };
        }
        if self.block.capacity() < item.len() {
            self.block = BytesMut::with_capacity(BLOCK_BYTES);
        }
        self.block.extend_from_slice(&item);
        self.block.split().freeze()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_picked_item_keeps_its_answer_alive_only_where_that_is_counted() {
        for counted in [false, true] {
            let shards = Shards {
                names: [].into(),
                filter: Some(Default::default()),
                digest: 0,
                counted,
            };
            let answer = Bytes::from(vec![7; 1000]);
            let kept = Store::default().keep(answer.slice(..10), &shards);
            assert!(answer.is_unique() != counted && kept == answer[..10]);
        }
    }
}
