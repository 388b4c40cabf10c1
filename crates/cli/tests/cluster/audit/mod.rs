//! `audit` and `diff` as commands: their input, exit status and ignore file, and a live cluster.

mod files;
mod live;
mod unseen;
