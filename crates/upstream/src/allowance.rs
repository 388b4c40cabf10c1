//! Limits on the memory that answers take. Bytes count from when they arrive until the last slice
//! of them is dropped, wherever that has gone meanwhile.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use corral_api::Status;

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
pub struct Allowance(Option<Arc<[Cap]>>);

impl Allowance {
    /// Counts against each of `caps`.
    pub fn new(caps: impl Into<Arc<[Cap]>>) -> Self {
        Self(Some(caps.into()))
    }

    /// Whether anything is counted.
    pub fn is_limited(&self) -> bool {
        self.0.is_some()
    }

    /// The same bytes, counted for as long as any part of them lives.
    pub fn hold(&self, bytes: Bytes) -> Result<Bytes, Status> {
        let mut charge = self.charge();
        charge.add(bytes.len())?;
        Ok(charge.attach(bytes))
    }

    pub(crate) fn charge(&self) -> Charge {
        Charge {
            allowance: self.clone(),
            bytes: 0,
        }
    }

    fn caps(&self) -> &[Cap] {
        self.0.as_deref().unwrap_or_default()
    }
}

/// Bytes that count until this is dropped.
pub(crate) struct Charge {
    allowance: Allowance,
    bytes: usize,
}

impl Charge {
    pub(crate) fn add(&mut self, bytes: usize) -> Result<(), Status> {
        self.bytes += bytes;
        let mut outcome = Ok(());
        for cap in self.allowance.caps() {
            if cap.held.fetch_add(bytes, Relaxed) + bytes > cap.most && outcome.is_ok() {
                outcome = Err(cap.refusal.clone());
            }
        }
        outcome
    }

    /// `bytes`, which now keep this charge.
    pub(crate) fn attach(self, bytes: Bytes) -> Bytes {
        if !self.allowance.is_limited() {
            return bytes;
        }
        Bytes::from_owner(Charged {
            bytes,
            _charge: self,
        })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        for cap in self.allowance.caps() {
            cap.held.fetch_sub(self.bytes, Relaxed);
        }
    }
}

struct Charged {
    bytes: Bytes,
    _charge: Charge,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_count_until_their_last_slice_goes_and_a_refusal_counts_for_nothing() {
        let counts: [Arc<AtomicUsize>; 2] = Default::default();
        let allowance = Allowance::new([(0, 20), (1, 10)].map(|(index, most)| Cap {
            held: counts[index].clone(),
            most,
            refusal: Status::new(429, format!("over {most}")),
        }));
        let held = || counts.each_ref().map(|count| count.load(Relaxed));
        let slice = allowance.hold(vec![1; 10].into()).unwrap().slice(..1);
        let refusal = allowance.hold(vec![1].into()).unwrap_err();
        assert_eq!((refusal.message.as_str(), held()), ("over 10", [10, 10]));
        drop(slice);
        assert_eq!(held(), [0, 0]);
    }
}
