//! Output that nobody reads, as after `2>&1 | head`, or that has no room.

use std::fs::File;
use std::process::{Command, Stdio};

use corral_testkit::scratch_dir;

use crate::tenant::BINARY;

const INSTALL: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/fixtures/widget-operator.yaml"
);

/// The exit status when the reader of both outputs has gone.
pub(crate) fn unread(command: &mut Command) -> Option<i32> {
    let (reader, pipe) = std::io::pipe().unwrap();
    drop(reader);
    exit_status(command.stdout(pipe.try_clone().unwrap()).stderr(pipe))
}

/// The exit status when standard output is on a full disk.
pub(crate) fn without_room(command: &mut Command) -> Option<i32> {
    let full = File::options().write(true).open("/dev/full").unwrap();
    exit_status(command.stdout(full).stderr(Stdio::null()))
}

fn exit_status(command: &mut Command) -> Option<i32> {
    command.stdin(Stdio::null()).status().unwrap().code()
}

#[test]
fn files_are_written_and_the_status_is_kept_though_nobody_reads() {
    let command = |line: &str| {
        let mut command = Command::new(BINARY);
        command.args(line.split(' ')).arg(INSTALL);
        command
    };
    for name in ["confine", "export chart"] {
        let out = scratch_dir().join("out");
        let mut rewrite = command(&format!("{name} --offline -n ops --image corral"));
        assert_eq!(unread(rewrite.arg("--out").arg(&out)), Some(0), "{name}");
        assert!(out.join("tenant.yaml").is_file(), "{name}");
    }
    assert_eq!(unread(&mut command("audit")), Some(1));
    assert_eq!(unread(command("diff").arg(INSTALL)), Some(0));
    assert_eq!(without_room(&mut command("audit")), Some(2));
}
