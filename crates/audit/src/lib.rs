//! Findings on what an install's accounts can do, and how their rights change between versions.
//!
//! Nothing here touches a file, socket or clock, and in every rendering the input's names stay text.

mod audit;
mod context;
mod diff;
mod exposure;
mod family;
mod finding;
mod holder;
mod paths;
pub mod render;
mod source;

pub use audit::{Audit, Options, Origin};
pub use corral_rbac::risk::Severity;
pub use diff::Diff;
pub use family::Family;
pub use finding::{Finding, Place};
pub use holder::Holder;
