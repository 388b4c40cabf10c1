//! Each limit, from both sides: what users really bring passes, and what is past it is refused by
//! a process whose memory is capped.

mod connections;
mod files;

use std::process::Command;

/// `command`, with `mebibytes` for its heap and stacks.
fn capped(mebibytes: usize, command: &Command) -> Command {
    corral_testkit::with_ulimit(&format!("-d {}", mebibytes << 10), command)
}
