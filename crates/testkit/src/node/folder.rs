//! The one folder that a node shares with its owner. Inside, it is `/run/lab`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{install, namespaces};
use crate::control_plane::{SERVICES, apiserver_files, apiserver_flags};
use crate::endpoint::{Credential, Endpoint};
use crate::image::Image;
use crate::pki::Authority;
use crate::programs::programs_dir;
use crate::scratch::scratch_dir;

/// The API server's address inside the node.
pub(super) const APISERVER: &str = "10.99.0.1:6443";
const NODE_IP: &str = "10.99.0.1";
const API_SERVICE_IP: &str = "10.96.0.1";
const PODS: &str = "10.244.0.0/24";
const SANDBOX_IMAGE: &str = "lab.test/sandbox:1";

/// Only the node's root and its owner can enter it, since it holds keys and the way in.
pub(super) struct Folder(PathBuf);

impl Folder {
    /// A folder with nothing in it.
    pub(super) fn empty() -> Result<Self, String> {
        let path = scratch_dir();
        fs::set_permissions(&path, Permissions::from_mode(0o700)).expect("set a mode");
        namespaces::hand_over(&path)?;
        Ok(Self(path))
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    /// Writes a file for the node to read, and returns the path that it has there.
    pub(super) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.0.join("etc").join(name);
        fs::write(&path, contents).expect("write a file of the node");
        namespaces::hand_over(&path).expect("give a file to the node");
        format!("/run/lab/etc/{name}")
    }

    /// Adds the programs, the settings and the keys that `init.sh` expects.
    pub(super) fn fill(&self, ca: &Authority, tokens: &str, admin: &Credential) {
        for name in ["bin", "etc", "log"] {
            fs::create_dir(self.0.join(name)).expect("create a folder");
            namespaces::hand_over(&self.0.join(name)).expect("give a folder to the node");
        }
        install::stage(&self.0.join("bin"));
        self.write_settings();
        self.write_credentials(ca, tokens, admin);
        let sandbox = Image::of(&install::busybox()).expect("pack busybox");
        let sandbox = sandbox.arguments(&["sleep", "2147483647"]);
        let archive = sandbox.archive(SANDBOX_IMAGE).expect("pack busybox");
        self.write("sandbox.tar", archive);
    }

    fn write_settings(&self) {
        let values = [
            ("@NODE_IP@", NODE_IP),
            ("@API_SERVICE_IP@", API_SERVICE_IP),
            ("@SERVICES@", SERVICES),
            ("@PODS@", PODS),
            ("@SANDBOX_IMAGE@", SANDBOX_IMAGE),
        ];
        let templates = fs::read_dir(programs_dir().join("node")).expect("list the settings");
        for template in templates.flatten() {
            let text = fs::read_to_string(template.path()).expect("read the settings");
            let text = (values.iter()).fold(text, |text, (name, value)| text.replace(name, value));
            self.write(&template.file_name().to_string_lossy(), text);
        }
    }

    fn write_credentials(&self, ca: &Authority, tokens: &str, admin: &Credential) {
        let hosts = [
            NODE_IP,
            API_SERVICE_IP,
            "127.0.0.1",
            "kubernetes",
            "kubernetes.default",
            "kubernetes.default.svc",
            "kubernetes.default.svc.cluster.local",
        ];
        let mut flags = apiserver_flags();
        for (flag, contents) in apiserver_files(ca, &hosts, tokens) {
            flags.push(format!("--{flag}={}", self.write(flag, contents)));
        }
        self.write("apiserver.flags", flags.join("\n"));
        self.write("ca.crt", ca.certificate());
        let client = ca.client("apiserver", Some("system:masters"));
        self.write("apiserver-client.crt", client.certificate);
        self.write("apiserver-client.key", client.key);

        let server = Endpoint {
            url: format!("https://{APISERVER}"),
            ca: ca.certificate(),
        };
        let kubelet = Credential::Certificate(ca.client("system:node:node", Some("system:nodes")));
        for (name, credential) in [("admin", admin), ("kubelet", &kubelet)] {
            let kubeconfig = server.kubeconfig(credential).to_string();
            self.write(&format!("{name}.kubeconfig"), kubeconfig);
        }
    }

    /// The last lines that each of the node's programs wrote.
    pub(super) fn logs(&self) -> String {
        let logs = fs::read_dir(self.0.join("log")).into_iter().flatten();
        let tail = |log: fs::DirEntry| {
            let text = fs::read_to_string(log.path()).unwrap_or_default();
            let lines = text.lines().skip(text.lines().count().saturating_sub(5));
            let lines: String = lines.map(|line| format!("{line:.400}\n")).collect();
            format!("--- {} wrote:\n{lines}", log.file_name().display())
        };
        logs.flatten().map(tail).collect()
    }
}
