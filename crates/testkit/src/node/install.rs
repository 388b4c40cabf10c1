//! The programs of a node. They are unpacked into the lab's cache, and nothing is installed on the
//! machine.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::programs::{Program, program};
use crate::scratch::scratch_dir;
use crate::tools::{Tool, on_path, tool};
use crate::{cache, debian};

/// conda-forge has no containerd. The libraries are those of `nft` that apt itself does not need.
const PACKAGES: &str = "busybox-static containerd containernetworking-plugins runc nftables \
    libbsd0 libedit2 libjansson4 libmd0 libmnl0 libnftables1 libnftnl11 libxtables12";
const PROGRAMS: &str =
    "busybox containerd containerd-shim-runc-v2 ctr runc nft ptp host-local loopback";

/// `nft` alone gets the unpacked libraries.
const NFT: &str = "#!/bin/sh\nLD_LIBRARY_PATH=/run/lab/bin exec /run/lab/bin/nft.real \"$@\"\n";

/// Fails with the name of a program that the host must have, and lacks.
pub(super) fn check_host() -> Result<(), String> {
    let needed = ["apt-get", "dpkg", "bash", "nsenter", "setpriv", "unshare"];
    match needed.into_iter().find(|name| on_path(name).is_none()) {
        Some(name) => Err(format!(
            "this host has no {name}, and the node needs Debian or Ubuntu"
        )),
        None => Ok(()),
    }
}

/// A static busybox.
pub(super) fn busybox() -> PathBuf {
    unpacked().join("busybox")
}

/// Every file that a node runs, installed if need be.
pub(super) fn programs() -> Vec<PathBuf> {
    let tools = [
        Tool::KubeApiserver,
        Tool::KubeControllerManager,
        Tool::KubeScheduler,
        Tool::KubeProxy,
        Tool::Kubelet,
        Tool::Kubectl,
        Tool::CoreDns,
    ];
    let ours = [Program::Etcd, Program::Bridge].map(program);
    let all = tools.map(tool).into_iter().chain(ours);
    all.chain(entries(&unpacked())).collect()
}

/// Fills `bin` with the programs. The node's user may be unable to read the cache itself.
pub(super) fn stage(bin: &Path) {
    for source in programs() {
        let target = bin.join(source.file_name().expect("a file"));
        let source = source.canonicalize().expect("find a program of the node");
        let mode = source.metadata().expect("a file").permissions().mode();
        if mode & 0o005 != 0o005 || fs::hard_link(&source, &target).is_err() {
            fs::copy(&source, &target).expect("copy a program of the node");
            fs::set_permissions(&target, Permissions::from_mode(0o755)).expect("set a mode");
        }
    }
}

/// One folder with the programs and libraries of the host's own distribution.
fn unpacked() -> PathBuf {
    let name = format!("node-{}", cache::digest([PACKAGES, PROGRAMS, NFT]));
    let entry = cache::entry(&name, |dir| {
        let (tree, bin) = (scratch_dir(), dir.join("bin"));
        debian::unpack(PACKAGES, &tree);
        fs::create_dir(&bin).expect("create a folder");
        gather(&tree, &bin);
        for name in PROGRAMS.split(' ') {
            assert!(bin.join(name).exists(), "no package holds {name}");
        }
        fs::rename(bin.join("nft"), bin.join("nft.real")).expect("rename nft");
        fs::write(bin.join("nft"), NFT).expect("write a script");
    });
    entry.join("bin")
}

/// Copies the programs and libraries under `folder`, whose paths differ between releases.
fn gather(folder: &Path, bin: &Path) {
    for path in entries(folder) {
        let name = path.file_name().expect("a name").to_string_lossy();
        let is_library = name.starts_with("lib") && name.contains(".so.");
        if path.is_dir() && name != "share" {
            gather(&path, bin);
        } else if path.is_file() && (is_library || PROGRAMS.split(' ').any(|ours| ours == name)) {
            fs::copy(&path, bin.join(&*name)).expect("copy a file of a package");
        }
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let listing = fs::read_dir(folder).expect("list a folder");
    listing.map(|entry| entry.expect("list a folder").path())
}
