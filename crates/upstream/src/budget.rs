//! Limits on the memory that answers take. Bytes count from when they arrive until the last slice
//! of them is dropped, wherever that has gone meanwhile.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use corral_api::Status;

use crate::body::keeping;

/// One limit, on a count that many requests share.
pub struct Cap {
    /// The bytes that are held.
    pub held: Arc<AtomicUsize>,
    /// The most that may be.
    pub most: usize,
    /// The failure past that.
    pub refusal: Status,
}

/// The limits that one request's answers count against. By default there are none.
#[derive(Clone, Default)]
pub struct Budget(Option<Arc<[Cap; 2]>>);

impl Budget {
    /// Counts against a user's `own` limit, and that of `all` users. So that a few cannot shut out
    /// the rest, the last quarter of the latter is kept for those who hold at most a 32nd of it.
    pub fn new(own: Cap, all: Cap) -> Self {
        Self(Some(Arc::new([own, all])))
    }

    /// Counts against one limit alone. It need not be of bytes.
    pub fn single(own: Cap) -> Self {
        let (held, most, refusal) = (Arc::default(), usize::MAX, own.refusal.clone());
        Self::new(
            own,
            Cap {
                held,
                most,
                refusal,
            },
        )
    }

    /// Whether anything is counted.
    pub fn is_limited(&self) -> bool {
        self.0.is_some()
    }

    /// The same bytes, counted for as long as any part of them lives.
    pub fn hold(&self, bytes: Bytes) -> Result<Bytes, Status> {
        Ok(self.reserve(bytes.len())?.attach(bytes))
    }

    /// The same for a copy of bytes that were held until now, which is never refused.
    pub fn hold_again(&self, bytes: Bytes) -> Bytes {
        let mut charge = self.charge();
        _ = charge.add(bytes.len());
        charge.attach(bytes)
    }

    /// A charge for `bytes` that are held elsewhere.
    pub fn reserve(&self, bytes: usize) -> Result<Charge, Status> {
        let mut charge = self.charge();
        charge.add(bytes)?;
        Ok(charge)
    }

    /// A charge of nothing yet.
    pub fn charge(&self) -> Charge {
        Charge {
            budget: self.clone(),
            bytes: 0,
        }
    }
}

/// Bytes that count until this is dropped.
pub struct Charge {
    budget: Budget,
    bytes: usize,
}

impl Charge {
    /// Counts `bytes` more, also if it fails.
    pub fn add(&mut self, bytes: usize) -> Result<(), Status> {
        self.bytes += bytes;
        let Some([own, all]) = self.budget.0.as_deref() else {
            return Ok(());
        };
        let [held, total] = [own, all].map(|cap| cap.held.fetch_add(bytes, Relaxed) + bytes);
        let kept = if held > all.most / 32 {
            all.most / 4
        } else {
            0
        };
        if held > own.most {
            Err(own.refusal.clone())
        } else if total > all.most - kept {
            Err(all.refusal.clone())
        } else {
            Ok(())
        }
    }

    /// `bytes`, which take their length of this charge with them.
    pub fn pass_to(&mut self, bytes: Bytes) -> Bytes {
        let mut part = self.budget.charge();
        part.bytes = bytes.len().min(self.bytes);
        self.bytes -= part.bytes;
        part.attach(bytes)
    }

    /// `bytes`, which now keep this charge.
    pub(crate) fn attach(self, bytes: Bytes) -> Bytes {
        if !self.budget.is_limited() {
            return bytes;
        }
        keeping(bytes, self)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        for cap in self.budget.0.as_deref().into_iter().flatten() {
            cap.held.fetch_sub(self.bytes, Relaxed);
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    fn cap(held: &Arc<AtomicUsize>, most: usize) -> Cap {
        Cap {
            held: held.clone(),
            most,
            refusal: Status::new(429, format!("over {most}")),
        }
    }

    /// A budget of `most` bytes, and a view of what it holds.
    pub(crate) fn of(most: usize) -> (Budget, impl Fn() -> usize) {
        let (own, all) = Default::default();
        let budget = Budget::new(cap(&own, most), cap(&all, usize::MAX));
        (budget, move || {
            assert_eq!(own.load(Relaxed), all.load(Relaxed));
            own.load(Relaxed)
        })
    }

    #[test]
    fn bytes_count_until_their_last_slice_goes_and_a_refusal_counts_for_nothing() {
        let (budget, held) = of(10);
        let slice = budget.hold(vec![1; 10].into()).unwrap().slice(..1);
        let refusal = budget.hold(vec![1].into()).unwrap_err();
        assert_eq!((refusal.message.as_str(), held()), ("over 10", 10));
        let copy = budget.hold_again(vec![1; 3].into());
        assert_eq!(held(), 13);
        drop((slice, copy));
        assert_eq!(held(), 0);
    }

    #[test]
    fn a_part_of_a_charge_goes_with_its_bytes() {
        let (budget, held) = of(10);
        let mut arriving = budget.reserve(7).unwrap();
        let frame = arriving.pass_to(vec![1; 4].into());
        assert_eq!(held(), 7);
        drop(arriving);
        assert_eq!(held(), 4);
        drop(frame);
        assert_eq!(held(), 0);
    }

    #[test]
    fn those_who_hold_much_leave_a_quarter_to_those_who_hold_little() {
        let total = Arc::default();
        let user = || Budget::new(cap(&Arc::default(), 200), cap(&total, 320));
        let large = [200, 40].map(|bytes| user().reserve(bytes).unwrap());
        assert_eq!(user().reserve(11).err().unwrap().message, "over 320");
        let small = [10; 8].map(|bytes| user().reserve(bytes).unwrap());
        assert!(user().reserve(1).is_err());
        drop((large, small));
        assert_eq!(total.load(Relaxed), 0);
    }
}
