//! Until when a replica may hand out versions.
//!
//! A successor fences the revision that the store has when it takes over. So whatever was read
//! before a [`LeaseDeadline::check`] that passed is behind that fence, however late it is sent.

use std::sync::Arc;
use std::time::Instant;

use corral_api::Status;
use parking_lot::Mutex;

/// The right to serve merged views. Clones share it, and once it has run out it never returns.
/// The default one lasts until it is ended.
#[derive(Debug, Clone, Default)]
pub(crate) struct LeaseDeadline(Arc<Mutex<Option<Instant>>>);

impl LeaseDeadline {
    /// One that runs out at `deadline`.
    pub(crate) fn until(deadline: Instant) -> Self {
        Self(Arc::new(Mutex::new(Some(deadline))))
    }

    /// Moves the deadline. False if it had passed already.
    pub(crate) fn extend(&self, deadline: Instant) -> bool {
        let mut present = self.0.lock();
        let holds = present.is_none_or(|present| Instant::now() < present);
        if holds {
            *present = Some(deadline);
        }
        holds
    }

    /// Makes it run out now.
    pub(crate) fn end(&self) {
        self.extend(Instant::now());
    }

    /// Asks the clock, since no timer fires in time for a process that was paused. The refusal is
    /// a 429, which clients retry by themselves.
    pub(crate) fn check(&self) -> Result<(), Status> {
        match *self.0.lock() {
            Some(deadline) if Instant::now() >= deadline => Err(Status::new(
                429,
                "this replica of the gateway is no longer the active one; try again",
            )),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_late_renewal_does_not_bring_it_back() {
        let later = Instant::now() + Duration::from_secs(3600);
        let deadline = LeaseDeadline::until(later);
        assert!(deadline.extend(later) && deadline.check().is_ok());
        deadline.clone().end();
        assert!(!deadline.extend(later) && deadline.check().is_err());
    }
}
