//! Kubernetes requests, selectors, statuses and resource names, as plain values.
//!
//! Everything here reads its input as the API server does, and touches no socket, file or clock.

mod accept;
mod cluster_rule;
mod discovery;
mod fields;
mod labels;
mod namespace;
mod options;
mod query;
mod request;
mod resource;
mod review;
mod revision;
mod status;
mod suggest;
mod user;

pub use accept::{Accept, Encoding, Form};
pub use cluster_rule::{ClusterMode, ClusterRule};
pub use discovery::{ApiGroup, ApiGroupList, ApiResource, ApiResourceList, GroupVersionEntry};
pub use fields::FieldSelector;
pub use labels::LabelSelector;
pub use namespace::NamespacePattern;
pub use options::{Freshness, ListOptions, WatchOptions, WatchStart};
pub use query::Query;
pub use request::{Request, Target, Verb};
pub use resource::{GroupResource, GroupVersion, ResourcePattern};
pub use review::{ResourceAttributes, ResourceRule, Rules};
pub use revision::Revision;
pub use status::Status;
pub use suggest::{did_you_mean, suggest};
pub use user::User;

/// Text that is not what it should be. The message quotes the text and says what is expected.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SyntaxError(String);
