//! The way to an API server: kubeconfigs as kubectl reads them, credentials that renew themselves,
//! and a connection pool that never queues a request behind a watch.
//!
//! No error and no log line made here holds a token, a password or a key.

mod allowance;
mod authority;
mod backoff;
mod body;
mod bounded;
mod client;
mod config;
mod credentials;
mod dial;
mod endpoint;
mod multiplex;
mod pages;
mod pool;
mod questions;
mod quirks;
mod read;
mod read_ahead;
mod startup;
mod tls;
mod unpack;

pub use allowance::{Allowance, Cap, Charge};
pub use backoff::Backoff;
pub use body::{Body, BoxError, full, holding, holding_until_sent};
pub use client::{Anonymous, Client};
pub use config::{Config, ConfigError, Options, portable_user};
pub use pages::Listing;
pub use pool::Lane;
pub use read::{JSON, METADATA, METADATA_LIST, status_of};
pub use tls::crypto_provider;
