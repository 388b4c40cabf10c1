//! The listener, the upstream pool and the serving of merged views.

#[expect(dead_code, reason = "no route leads here yet")]
mod made;
mod revision;
pub mod tracker;
