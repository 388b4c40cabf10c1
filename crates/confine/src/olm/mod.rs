//! OLM bundles, whose rights are inside a ClusterServiceVersion (CSV).

mod bundle;
mod fold;
mod modes;

pub use bundle::confine_bundle;
