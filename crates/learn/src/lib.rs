//! Recordings and audit logs, and the least rights that their requests needed.
//!
//! Each line becomes [`Call`]s, which a [`Usage`] sums up in memory that grows with the rights
//! used and not with the log. [`Usage::learn`] then gives each user's [`Need`]s. Bytes come in as
//! arguments: nothing here opens a file.

mod audit;
mod call;
mod cause;
mod learned;
mod lines;
mod owner;
#[cfg(test)]
mod tests;
mod usage;

pub use call::{Call, Impersonated};
pub use learned::{Learned, Names, Need};
pub use lines::{Log, NewerFormat, Skipped, Tally};
pub use usage::Usage;
