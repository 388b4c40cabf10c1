//! `grant` against a real server, on no more rights than it is documented to need.

mod once;
mod site;
mod terminating;
mod watching;
