//! The result of a run: objects in ordered phases, and the files that hold them.

mod confined;
mod file;
mod phase;

pub use confined::Confined;
pub use file::{File, REQUEST, SIGNATURE};
pub use phase::{Phase, Phases};
