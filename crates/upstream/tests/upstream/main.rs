//! The client against a scripted server on loopback, for what a real API server cannot be made to do.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod credentials;
mod pages;
mod pool;
mod routes;
mod server;
mod watcher;
