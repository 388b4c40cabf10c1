//! The proxy: its listener, its gate, pass-through, and the serving of merged views.

mod failure;
mod forward;
#[allow(dead_code)]
mod gate;
mod health;
mod lifecycle;
mod listener;
#[expect(dead_code, reason = "no route leads here yet")]
mod made;
mod metrics;
mod revision;
mod serve;
mod settings;
mod state;
pub mod tracker;
mod upgrade;
#[allow(dead_code)]
mod websocket;

pub use lifecycle::{Prepared, Proxy, StartError};
pub use settings::{AccountDirs, Credentials, Settings};
pub use state::StateError;
