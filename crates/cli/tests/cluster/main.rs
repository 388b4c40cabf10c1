//! The binary, tested from outside against a real control plane: a module for each topic.
//!
//! Tests share one lab, and keep apart by having users and namespaces of their own.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod access;
mod adapters;
mod audit;
mod chart;
mod cluster_resources;
mod confine;
mod controllers;
mod credentials;
mod custom_resources;
mod differential;
mod doctor;
mod encodings;
mod errors;
mod examples;
mod gateway;
mod grant;
mod informers;
mod kubeconfigs;
mod kubectl;
mod large_lists;
mod learn;
mod limits;
mod lists;
mod live_scope;
mod lost_output;
mod made;
mod moving;
mod operations;
mod options;
mod passthrough;
mod relists;
mod replicas;
mod reviews;
mod run;
mod scale;
mod scope_flags;
mod shrink;
mod sidecar;
mod tenant;
mod watches;
