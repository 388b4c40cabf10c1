//! A write on its way through: the barrier before it, and the order of events after it.

pub(crate) mod acknowledged;
pub(crate) mod barrier;
