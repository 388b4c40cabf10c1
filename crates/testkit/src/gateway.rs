//! A `kube-corral gateway` under test, on no more rights than it is documented to need.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::client::Client;
use crate::endpoint::Endpoint;
use crate::lab::{Lab, User};
use crate::process::{Process, Signal};
use crate::scratch::{free_port, scratch_dir};

/// A serving gateway. Dropping it kills it.
pub struct Gateway {
    /// The process, for its logs and signals.
    pub process: Process,
    /// Where it serves, with a certificate from the lab's authority.
    pub endpoint: Endpoint,
    /// Its own account.
    pub account: User,
    /// A client of its probes and metrics.
    pub health: Client,
    /// The folder of `gateway.yaml`, `tls.crt`, `tls.key`, and the lab's authority as `ca.crt`.
    pub folder: PathBuf,
    command: Command,
}

impl Lab {
    /// A new user who may read RBAC objects and Namespaces, and nothing else.
    pub fn gateway_account(&self) -> User {
        let account = self.user();
        self.grant_gateway_rights(&account);
        account
    }

    /// Lets `account` read RBAC objects and Namespaces.
    pub fn grant_gateway_rights(&self, account: &User) {
        let read = ["get", "list", "watch"];
        let rbac = [
            "roles",
            "rolebindings",
            "clusterroles",
            "clusterrolebindings",
        ];
        let role = self.role(json!([
            {"apiGroups": [""], "resources": ["namespaces"], "verbs": read},
            {"apiGroups": ["rbac.authorization.k8s.io"], "resources": rbac, "verbs": read},
        ]));
        self.grant_cluster(account, &role);
    }
}

impl Gateway {
    /// Starts `binary gateway` with `config`, to which `listen` and `tls` are added.
    #[track_caller]
    pub fn start(binary: impl AsRef<Path>, lab: &Lab, config: Value) -> Self {
        Self::start_as(binary, lab, lab.gateway_account(), config, &[])
    }

    /// The same, as `account` and with further `args`, in which `{listen}` becomes its address.
    #[track_caller]
    pub fn start_as(
        binary: impl AsRef<Path>,
        lab: &Lab,
        account: User,
        config: Value,
        args: &[&str],
    ) -> Self {
        let (folder, ca) = (scratch_dir(), lab.authority().certificate());
        let pair = lab.authority().server(&["127.0.0.1", "localhost"]);
        for (name, text) in [
            ("tls.crt", &pair.certificate),
            ("tls.key", &pair.key),
            ("ca.crt", &ca),
        ] {
            std::fs::write(folder.join(name), text).expect("write a file");
        }
        let [address, probes] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
        write_config(&folder, &address, config);
        let mut command = account.client.command(binary.as_ref());
        command.args(["gateway", "--health-listen", &probes, "--config"]);
        command.arg(folder.join("gateway.yaml"));
        command.args(args.iter().map(|arg| arg.replace("{listen}", &address)));
        let health = Client::plain(&probes);
        let process = serve(&command, &health);
        let url = format!("https://{address}");
        Self {
            process,
            endpoint: Endpoint { url, ca },
            account,
            health,
            folder,
            command,
        }
    }

    /// Starts it again, killing it first if it runs.
    #[track_caller]
    pub fn restart(&mut self) {
        if self.process.is_running() {
            self.process.signal(Signal::KILL);
            self.process.wait();
        }
        self.process = serve(&self.command, &self.health);
    }

    /// A client with `user`'s credentials that calls the gateway.
    pub fn client(&self, user: &User) -> Client {
        user.client.at(&self.endpoint)
    }

    /// Writes a new configuration, and does not wait for it to be read.
    pub fn configure(&self, config: Value) {
        write_config(&self.folder, self.endpoint.address(), config);
    }
}

#[track_caller]
fn serve(command: &Command, health: &Client) -> Process {
    let mut process = Process::spawn(command);
    process.until("readiness", |_| {
        let reply = health.request("GET", "/readyz").try_send().ok()?;
        (reply.status == 200).then_some(())
    });
    process
}

fn write_config(folder: &Path, address: &str, mut config: Value) {
    config["listen"] = address.into();
    config["tls"] = json!({"certFile": "tls.crt", "keyFile": "tls.key"});
    std::fs::write(folder.join("gateway.yaml"), config.to_string()).expect("write a file");
}
