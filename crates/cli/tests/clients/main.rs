//! Other projects' programs, unmodified, under `kube-corral run` on a real control plane.
//!
//! Each must see all of its scope and nothing outside it. Those that are slow to install are
//! ignored here, and run by `cargo xtask compat`.

mod helm;
mod k9s;
mod kopf;
mod libraries;
mod prometheus;
mod stage;
mod stern;
mod traefik;
