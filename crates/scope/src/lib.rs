//! Scope policy, routing, and the list and watch state machines.

pub mod derived;
mod list;
mod policy;
mod portion;
mod route;
mod snapshot;
mod watch;

pub use list::{FAN_OUT, Fetch, ListMerge, Parts};
pub use policy::{OnForbidden, Policy};
pub use portion::{Homes, Portion, Reader, Selection, Window};
pub use route::{Plan, View, route};
pub use snapshot::{Census, Snapshot, Standing};
pub use watch::{Access, Arrival, Epoch, History, Membership, Output, Positions, WatchMerge};
