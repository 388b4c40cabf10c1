//! When a Lease may be taken, judged by the local clock alone.
//!
//! A holder counts its term from before it sent a renewal, and an observer counts the whole
//! duration from after it saw that renewal. So terms never overlap, whatever the clocks read.

use std::time::{Duration, Instant};

use super::lease::Record;

/// The part of a Lease's duration that its holder uses. The rest allows for clocks' rates.
pub(super) fn renew_deadline(duration: Duration) -> Duration {
    duration * 2 / 3
}

/// What one replica has seen of the Lease.
#[derive(Debug)]
pub(super) struct Observer {
    record: Record,
    since: Instant,
    /// For how long after `since` somebody may be serving.
    duration: Duration,
}

impl Observer {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            record: Record::default(),
            since: now,
            duration: Duration::ZERO,
        }
    }

    /// Takes in what a read that ended at `now` found. True if it shows that the last holder was
    /// replaced after falling silent, and so will not close its connections.
    pub(super) fn see(&mut self, record: &Record, now: Instant) -> bool {
        if *record == self.record {
            return false;
        }
        let deposed = record.holder_identity != self.record.holder_identity
            && now >= self.since + renew_deadline(self.duration);
        if record.is_released() {
            self.duration = Duration::ZERO;
        } else if !record.holder_identity.is_empty() {
            self.duration = Duration::from_secs(record.lease_duration_seconds.into());
        }
        // Otherwise it was deleted or emptied under its holder, who may not know yet.
        let was_held = !self.record.holder_identity.is_empty();
        (self.record, self.since) = (record.clone(), now);
        deposed && was_held && !record.is_released()
    }

    /// When nobody else can be serving any more, unless the record changes.
    pub(super) fn free_at(&self) -> Instant {
        self.since + self.duration
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn held(holder: &str, renewal: u32) -> Record {
        Record {
            holder_identity: holder.into(),
            lease_duration_seconds: 15,
            renew_time: Some(renewal.to_string()),
            ..Record::default()
        }
    }

    /// After records seen at these seconds: the second at which it is free, and the last verdict.
    fn after(sightings: &[(u64, Record)]) -> (u64, bool) {
        let start = Instant::now();
        let (mut observer, mut deposed) = (Observer::new(start), false);
        for (second, record) in sightings {
            deposed = observer.see(record, start + Duration::from_secs(*second));
        }
        ((observer.free_at() - start).as_secs(), deposed)
    }

    #[test]
    fn the_duration_counts_from_when_a_renewal_was_first_seen() {
        assert_eq!(after(&[(1, Record::default())]).0, 0);
        assert_eq!(after(&[(1, held("a", 0)), (9, held("a", 0))]).0, 16);
        assert_eq!(after(&[(1, held("a", 0)), (9, held("a", 1))]).0, 24);
    }

    #[test]
    fn a_released_lease_is_free_at_once_and_a_deleted_one_is_not() {
        let first = (1, held("a", 0));
        assert_eq!(after(&[first.clone(), (2, first.1.released())]).0, 2);
        assert_eq!(after(&[first, (2, Record::default())]).0, 17);
    }

    #[test]
    fn only_a_silent_holder_counts_as_deposed() {
        let then = |second, record| after(&[(0, held("a", 0)), (second, record)]).1;
        assert!(then(15, held("b", 0)));
        assert!(!then(2, held("b", 0)) && !then(15, held("a", 1)));
    }
}
