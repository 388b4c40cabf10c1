//! Requests that the server answers itself.

pub(crate) mod fence;
pub(crate) mod forward;
pub(crate) mod upgrade;
