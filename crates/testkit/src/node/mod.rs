//! A real cluster of one node: the control plane, a scheduler, a kubelet, containerd, runc,
//! kube-proxy and CoreDNS.
//!
//! It runs unprivileged in its own namespaces, reaches no network, and changes no sysctl, mount or
//! cgroup of the machine. So it cannot enforce resource limits, or run a user id above 65535.
//! `programs/node` holds its first process and its settings.

mod folder;
mod install;
mod namespaces;
mod pod;
mod tunnel;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, OnceLock};

use parking_lot::Mutex;

use self::folder::{APISERVER, Folder};
pub use self::pod::Pod;
pub use self::tunnel::Tunnel;
use crate::client::Client;
use crate::control_plane::{has_built_in_roles, is_ok};
use crate::image::Image;
use crate::lab::{Accounts, Lab};
use crate::process::{Process, run};
use crate::scratch::unique;
use crate::tools::{Tool, tool};
use crate::wait::eventually;

/// A running node. It stops when dropped, or when this process ends.
pub struct Node {
    /// Its cluster's users and namespaces.
    pub lab: Lab,
    first: Process,
    folder: Folder,
    _apiserver: Tunnel,
    images: Mutex<BTreeMap<PathBuf, String>>,
    toolbox: OnceLock<String>,
}

impl Node {
    /// Fails with the reason if this host cannot run a node. It installs nothing.
    pub fn check_host() -> Result<(), String> {
        install::check_host()?;
        let ended = namespaces::create(Folder::empty()?.path(), &["true"])?.wait();
        match ended.status.success() {
            true => Ok(()),
            false => Err(namespaces::forbidden(&ended.stderr)),
        }
    }

    /// Installs what a node needs, which otherwise happens when the first one starts.
    pub fn install() {
        install::programs();
    }

    /// The node that this process's tests share.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Node> = LazyLock::new(Node::start);
        &SHARED
    }

    /// A private node, for a test that disturbs the whole cluster.
    pub fn start() -> Self {
        Self::with_flags(&[])
    }

    /// A private node whose API server gets these flags too.
    pub fn with_flags(flags: &[&str]) -> Self {
        let started = Self::check_host().and_then(|()| Self::launch(flags));
        let mut node = started.unwrap_or_else(|reason| panic!("cannot run a node: {reason}"));
        node.first.until_prints("the node is ready");
        eventually("the built-in roles", || {
            has_built_in_roles(node.lab.admin())
        });
        node
    }

    fn launch(flags: &[&str]) -> Result<Self, String> {
        let (folder, accounts) = (Folder::empty()?, Accounts::generate());
        folder.fill(&accounts.authority, &accounts.tokens(), &accounts.admin());
        folder.write(
            "more.flags",
            String::from_iter(flags.iter().flat_map(|flag| [*flag, "\n"])),
        );
        let first = namespaces::create(folder.path(), &["bash", "etc/init.sh"])?;
        let apiserver = Tunnel::inward(folder.path().join("bridge.sock"), APISERVER);
        let endpoint = apiserver.endpoint(accounts.authority.certificate());
        Ok(Self {
            lab: Lab::at(Client::new(endpoint, accounts.admin()), accounts),
            first,
            folder,
            _apiserver: apiserver,
            images: Mutex::default(),
            toolbox: OnceLock::new(),
        })
    }

    /// A command that runs `program` on the node, as its root and its cluster's admin.
    pub fn command(&self, program: &str) -> Command {
        let mut command = namespaces::enter(&self.first);
        command.arg(program);
        command
    }

    /// Runs a script on the node, which must succeed, and returns its output.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        run(self.command("sh").args(["-ec", script])).success()
    }

    /// Gives the node `image` under the name `reference`, which includes a registry and a tag.
    #[track_caller]
    pub fn load(&self, reference: &str, image: &Image) {
        let archive = image.archive(reference).expect("pack an image");
        let file = self.folder.write(&unique("image"), archive);
        self.shell(&format!("ctr images import {file}; rm {file}"));
    }

    /// The name of an image on the node that holds only `binary`, as its entrypoint.
    #[track_caller]
    pub fn image_of(&self, binary: impl AsRef<Path>) -> String {
        let (binary, mut images) = (binary.as_ref(), self.images.lock());
        let load = || {
            let reference = format!("lab.test/{}:1", unique("program"));
            self.load(&reference, &Image::of(binary).expect("pack a program"));
            reference
        };
        images.entry(binary.into()).or_insert_with(load).clone()
    }

    /// The name of an image on the node whose entrypoint is kubectl. It also has busybox's shell
    /// and commands.
    pub fn toolbox(&self) -> &str {
        self.toolbox.get_or_init(|| {
            let reference = "lab.test/toolbox:1";
            let image = Image::of(&tool(Tool::Kubectl));
            let image = image.and_then(|image| image.with_busybox(&install::busybox()));
            self.load(reference, &image.expect("pack kubectl"));
            reference.into()
        })
    }

    /// A way in to `address`, which is a pod's or a Service's IP and port.
    pub fn reach(&self, address: &str) -> Tunnel {
        Tunnel::inward(self.folder.path().join("bridge.sock"), address)
    }

    /// A way in to a Service, through kube-proxy's rules.
    #[track_caller]
    pub fn reach_service(&self, namespace: &str, name: &str, port: u16) -> Tunnel {
        let path = format!("/api/v1/namespaces/{namespace}/services/{name}");
        let service = self.lab.admin().get(&path).ok();
        let ip = service["spec"]["clusterIP"].as_str().expect("an address");
        self.reach(&format!("{ip}:{port}"))
    }

    /// Makes this machine's loopback `port`, such as a registry's, appear on the node's loopback.
    pub fn share_port(&self, port: u16) -> Tunnel {
        let (socket, address) = (unique("out"), SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        let mut bridge = self.command("bridge");
        bridge.args(["out", &format!("/run/lab/{socket}"), &address.to_string()]);
        let mut bridge = Process::spawn(&bridge);
        bridge.until_prints("listening");
        Tunnel::outward(&self.folder.path().join(socket), address, bridge)
    }

    /// Kills the API server, which stays down until [`start_apiserver`](Self::start_apiserver).
    pub fn stop_apiserver(&mut self) {
        self.shell("touch /run/held/kube-apiserver; kill -9 $(cat /run/pids/kube-apiserver)");
        eventually("the API server to end", || {
            let reply = self.lab.admin().request("GET", "/livez").try_send();
            reply.err()
        });
    }

    /// Starts the API server again, and waits until it is ready.
    pub fn start_apiserver(&mut self) {
        self.shell("rm /run/held/kube-apiserver");
        eventually("the API server", || is_ok(self.lab.admin(), "/readyz"));
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprint!("{}", self.folder.logs());
        }
    }
}
