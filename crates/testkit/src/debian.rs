//! Packages of the host's Debian or Ubuntu. They are only unpacked, which needs no root and leaves
//! the system's apt state alone.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::cache;
use crate::scratch::scratch_dir;

/// Unpacks these space-separated packages, without their dependencies, into `folder`.
pub(crate) fn unpack(packages: &str, folder: &Path) {
    let work = scratch_dir();
    fs::create_dir_all(work.join("lists/partial")).expect("create a folder");
    cache::step(apt(&work).arg("update"));
    cache::step(apt(&work).arg("download").args(packages.split(' ')));
    for file in fs::read_dir(&work).expect("list the packages").flatten() {
        if file.path().extension() == Some("deb".as_ref()) {
            cache::step(Command::new("dpkg").arg("-x").arg(file.path()).arg(folder));
        }
    }
}

/// apt with the machine's sources, and its state in `work`.
fn apt(work: &Path) -> Command {
    let mut apt = Command::new("apt-get");
    apt.current_dir(work).arg("-qq");
    apt.arg(format!("-oDir::State::lists={}/lists", work.display()));
    apt.arg(format!("-oDir::Cache={}", work.display()));
    apt
}
