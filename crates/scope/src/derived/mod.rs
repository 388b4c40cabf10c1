//! CustomResourceDefinitions rebuilt from what every authenticated caller may read.
//!
//! Discovery alone says what exists, so an OpenAPI document that is late or stale never adds or
//! removes a definition. OpenAPI says which resources are custom, and gives their schemas.

mod definition;
mod discovery;
mod journal;
mod openapi;

pub use definition::Definition;
pub use discovery::Discovery;
pub use journal::{Change, ChangeKind, Entry, Journal};
pub use openapi::{Document, DocumentIndex};
