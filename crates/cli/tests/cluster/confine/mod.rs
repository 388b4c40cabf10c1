//! `confine` as a tenant and an admin use it, against a real server.

mod bad_input;
mod hazards;
mod installs;
mod reading;
mod selections;
mod tenant;
