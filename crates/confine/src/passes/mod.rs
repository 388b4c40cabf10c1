//! The passes, one to a file. `pipeline.rs` calls them in order, and none calls another.

pub(crate) mod accounts;
pub(crate) mod aggregates;
pub(crate) mod bootstrap;
pub(crate) mod cluster_bindings;
pub(crate) mod cluster_roles;
pub(crate) mod cluster_wide;
pub(crate) mod cut;
pub(crate) mod deletions;
pub(crate) mod effects;
pub(crate) mod escapes;
pub(crate) mod exposure;
pub(crate) mod foreign_roles;
pub(crate) mod grant;
pub(crate) mod guards;
pub(crate) mod input;
pub(crate) mod marks;
pub(crate) mod names;
pub(crate) mod offers;
pub(crate) mod phases;
pub(crate) mod placement;
pub(crate) mod profiles;
pub(crate) mod role_bindings;
pub(crate) mod waves;
pub(crate) mod webhooks;
pub(crate) mod workloads;
