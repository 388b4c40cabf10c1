//! Manifests as kubectl reads them, and the rewrite that confines an install.
//!
//! Nothing here touches a file, socket or clock, so the same input always gives the same output.

mod access;
pub mod adapt;
mod binding;
pub mod confine;
pub mod csv;
mod hook;
mod object;
pub mod report;
mod roles;
pub mod sidecar;
mod subject;
pub mod yaml;

pub use access::{Access, Held};
pub use binding::Binding;
pub use object::{Ambiguity, Object, Position};
pub use report::Report;
pub use roles::{RoleRef, Roles};
pub use subject::{Subject, SubjectError};
