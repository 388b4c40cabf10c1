//! The commands for moving from capsule-proxy.

pub(crate) mod converting;
mod kubeconfig;
mod unlabel;
