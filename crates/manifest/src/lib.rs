//! Manifests as kubectl reads them, and the rewrite that confines an install.
//!
//! Nothing here touches a file, socket or clock, so the same input always gives the same output.

pub mod adapt;
mod object;
pub mod sidecar;
pub mod yaml;

pub use object::{Ambiguity, Object, Position};
