//! The gateway: one endpoint at which each tenant's cluster-wide reads are answered from the
//! namespaces that they may read.
//!
//! This crate says who a certificate's holder is, and proposes their namespaces. The merging is
//! the proxy's, and every namespaced read goes to the API server as the caller.

#[doc(hidden)] // Public for its fuzz target alone.
pub mod certificate;
mod config;
mod directory;
mod follow;
mod index;
mod lifecycle;
mod objects;
mod replicas;
mod rules;
mod subject;
mod trust;

pub use config::{ClientCertificates, Config, Ingress, Rule, SharedObjects};
pub use lifecycle::{Controls, Gateway, Options, StartError};
pub use replicas::Replication;
pub use subject::Subject;
pub use trust::TrustError;
