//! The namespaces that contain a node: user, network, mount, PID, UTS, IPC and cgroup.
//!
//! Root inside is never root outside. If it were, the kubelet could write the machine's sysctls.
//! When the first process dies, the kernel ends all the others and drops their mounts and network.

use std::fs;
use std::os::unix::fs::chown;
use std::path::Path;
use std::process::Command;

use rustix::process::{getegid, geteuid};

use crate::process::{Process, run};
use crate::wait::eventually;

/// The first of the ids that a node started by root runs as. They are far above any account's.
const SPARE_IDS: u32 = 2_000_000;
const ID_COUNT: u32 = 65_536;

/// All that a program in the node has in its environment.
const ENVIRONMENT: [&str; 6] = [
    "env",
    "-i",
    "PATH=/run/lab/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME=/run/home",
    "KUBECONFIG=/run/lab/etc/admin.kubeconfig",
    "CONTAINERD_NAMESPACE=k8s.io",
];

/// A process gains its capabilities only from an `exec` after its ids are mapped.
const FIRST_PROCESS: &str = r#"echo unshared
until grep -q . /proc/self/gid_map; do sleep 0.05; done
exec sh -c 'mount -t proc proc /proc && exec "$@"' sh "$@""#;

/// Starts `program` in `folder`, as the first process of new namespaces. An error is the reason
/// why this host does not allow them.
pub(super) fn create(folder: &Path, program: &[&str]) -> Result<Process, String> {
    let mut command = Command::new(ENVIRONMENT[0]);
    command.args(&ENVIRONMENT[1..]).current_dir(folder);
    if geteuid().is_root() {
        let ids = ["--reuid", "--regid"].map(|flag| format!("{flag}={SPARE_IDS}"));
        command.arg("setpriv").args(ids).arg("--clear-groups");
    }
    command.args("unshare --user --net --mount --pid --uts --ipc --cgroup --fork".split(' '));
    command.args(["--kill-child", "sh", "-c", FIRST_PROCESS, "sh"]);
    let mut first = Process::spawn(command.args(program));
    let unshared = eventually("new namespaces", || {
        let unshared = first.stdout().contains("unshared");
        (unshared || !first.is_running()).then_some(unshared)
    });
    if !unshared {
        return Err(forbidden(&first.stderr()));
    }
    map_ids(first.id())?;
    Ok(first)
}

/// The reason to give when making or using the namespaces ended with `complaint`.
pub(super) fn forbidden(complaint: &str) -> String {
    let complaint = complaint.trim();
    format!("this host does not allow unprivileged user namespaces ({complaint})")
}

/// Makes `path` belong to the node's root.
pub(super) fn hand_over(path: &Path) -> Result<(), String> {
    if !geteuid().is_root() {
        return Ok(());
    }
    chown(path, Some(SPARE_IDS), Some(SPARE_IDS))
        .map_err(|error| format!("root cannot use the user id {SPARE_IDS} here ({error})"))
}

/// A command that runs its arguments as root of the namespaces that `first` made.
pub(super) fn enter(first: &Process) -> Command {
    let id = first.id();
    let mut command = Command::new("nsenter");
    command.arg(format!("--target={id}"));
    command.args(["--user", "--net", "--mount", "--uts", "--ipc", "--cgroup"]);
    // `unshare` itself stays outside the PID namespace of its child.
    command.arg(format!("--pid=/proc/{id}/ns/pid_for_children"));
    if !geteuid().is_root() {
        command.arg("--preserve-credentials");
    }
    command.args(ENVIRONMENT);
    command
}

/// The group ids come last, because the first process waits for those.
fn map_ids(process: u32) -> Result<(), String> {
    for (kind, own) in [("uid", geteuid().as_raw()), ("gid", getegid().as_raw())] {
        if geteuid().is_root() {
            let map = format!("0 {SPARE_IDS} {ID_COUNT}");
            fs::write(format!("/proc/{process}/{kind}_map"), map)
                .map_err(|error| forbidden(&error.to_string()))?;
            continue;
        }
        let ranges = [0, own, 1, 1, subordinate_ids(kind)?, ID_COUNT - 1];
        let mut mapper = Command::new(format!("new{kind}map"));
        mapper.arg(process.to_string());
        let output = run(mapper.args(ranges.map(|id| id.to_string())));
        if !output.status.success() {
            let complaint = output.stderr.trim();
            return Err(format!(
                "new{kind}map, from the uidmap package, failed ({complaint})"
            ));
        }
    }
    Ok(())
}

/// The start of a range of ids that this user may map.
fn subordinate_ids(kind: &str) -> Result<u32, String> {
    let file = format!("/etc/sub{kind}");
    let name = run(Command::new("id").arg("-un")).stdout;
    let (name, number) = (name.trim(), geteuid().as_raw().to_string());
    let ranges = fs::read_to_string(&file).unwrap_or_default();
    let start = ranges.lines().find_map(|line| {
        let [owner, start, count] = line.split(':').collect::<Vec<_>>()[..] else {
            return None;
        };
        let fits = (owner == name || owner == number) && count.parse::<u32>().ok()? >= ID_COUNT - 1;
        start.parse().ok().filter(|_| fits)
    });
    start.ok_or_else(|| format!("{file} gives {name} no range of {ID_COUNT} ids"))
}
