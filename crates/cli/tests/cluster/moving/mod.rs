//! The commands for moving from capsule-proxy.

mod converting;
mod kubeconfig;
mod unlabel;
