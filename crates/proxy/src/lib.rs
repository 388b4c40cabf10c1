//! The proxy: its listener, its gate, pass-through, and the serving of merged views.

mod changes;
mod failure;
mod forward;
mod frames;
mod gate;
mod health;
mod lifecycle;
mod listener;
mod made;
mod metrics;
mod pipe;
mod record;
mod revision;
mod seats;
mod serve;
mod settings;
pub mod shared;
mod state;
pub mod tracker;
mod unread;
mod upgrade;
mod upload;
mod view;
mod websocket;

pub use changes::{Changes, Seen};
pub use health::{Health, Probed, serve_probes};
pub use lifecycle::{Prepared, Proxy, StartError};
pub use listener::{as_stranger, bind, next as next_connection};
pub use settings::{AccountDirs, Credentials, Settings};
pub use state::StateError;
