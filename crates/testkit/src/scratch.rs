//! Names, ports and files that no other test has. The files go when this process does.

use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

/// Statics are never dropped, so a shell removes the folder once our end of its pipe closes. It
/// pauses first, since the servers that write there are being killed at the same moment.
static ROOT: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
    let root = tempfile::Builder::new()
        .prefix("corral-lab-")
        .tempdir()
        .expect("create a temporary folder")
        .keep();
    let janitor = Command::new("sh")
        .args(["-c", r#"read _; sleep 1; rm -rf "$0""#])
        .arg(&root)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .expect("start sh");
    (root, janitor)
});

/// `prefix` with a suffix that this process has not used. Later names sort later.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{prefix}-{:04}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A new empty folder.
pub fn scratch_dir() -> PathBuf {
    let dir = ROOT.0.join(unique("dir"));
    std::fs::create_dir(&dir).expect("create a scratch folder");
    dir
}

/// A new file called `name`, alone in its folder.
pub fn scratch_file(name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = scratch_dir().join(name);
    std::fs::write(&path, contents).expect("write a scratch file");
    path
}

/// A loopback port that nothing listens on.
///
/// It lies below the ephemeral range, so no outgoing connection takes it before its server starts.
pub fn free_port() -> u16 {
    const FIRST: u32 = 12_000;
    const COUNT: u32 = 20_000;
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(fastrand::u32(..COUNT)));
    (0..COUNT)
        .map(|_| (FIRST + NEXT.fetch_add(1, Ordering::Relaxed) % COUNT) as u16)
        .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .expect("a free port")
}
