//! One watch request, which lives on for a while after its client has gone.

use std::{collections::VecDeque, time::Duration};

use corral_api::{Revision, Status};

use super::{driver::Driver, store::Event};
use crate::watch::{History, Output};

pub(super) struct Stream {
    /// The history that it records in, and the client that opened it.
    pub(super) between: (usize, usize),
    /// That client, until it is cut off.
    pub(super) client: Option<usize>,
    pub(super) resumed: bool,
    pub(super) driver: Driver,
    /// Written and not yet read; `None` is the 410 that ends it.
    pub(super) wire: VecDeque<Option<Output<Event>>>,
    pub(super) ended: bool,
}

impl Stream {
    /// Lets the driver work, and ends the stream if that fails.
    pub(super) fn drive<T>(&mut self, work: impl FnOnce(&mut Driver) -> Result<T, Status>) {
        if !self.ended && work(&mut self.driver).is_err() {
            self.end();
        }
    }

    /// Puts what is ripe on the wire, and returns its versions.
    pub(super) fn write(&mut self, history: &mut History, now: Duration) -> Vec<Revision> {
        let mut written = Vec::new();
        while !self.ended {
            match self.driver.merge.poll(history, now) {
                Ok(Some(output)) => {
                    written.push(match &output {
                        Output::Event(event) => event.revision,
                        Output::Bookmark(revision) => *revision,
                    });
                    self.wire.push_back(Some(output));
                }
                Ok(None) => break,
                Err(_) => self.end(),
            }
        }
        written
    }

    fn end(&mut self) {
        self.ended = true;
        self.wire.push_back(None);
    }
}
