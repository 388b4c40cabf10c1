//! Merged watches that lose and repeat nothing, whichever version a client resumes from.
//!
//! Events of different namespaces arrive out of order, and a client resumes from the last version
//! that it saw. So a [`History`] remembers where every namespace stood when each version was handed
//! out, and a [`WatchMerge`] turns many upstream watches into one while keeping that record.
//! `docs/consistency.md` states the rules.

mod history;
mod ledger;
mod merge;
mod safeguard;
#[cfg(test)]
mod simulation;

pub use history::{Access, Epoch, History, Membership};
pub use ledger::Positions;
pub use merge::{Arrival, Output, WatchMerge};
