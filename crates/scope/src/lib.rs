//! Scope policy, routing, and the list and watch state machines.

pub mod derived;
mod policy;
mod snapshot;

pub use policy::{OnForbidden, Policy};
pub use snapshot::{Census, Snapshot, Standing};
