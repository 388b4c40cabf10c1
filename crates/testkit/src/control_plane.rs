//! Starting etcd, kube-apiserver and kube-controller-manager, each ready before the next.

use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Resource, getrlimit, setrlimit};

use crate::client::Client;
use crate::endpoint::{Credential, Endpoint};
use crate::pki::{Authority, new_key};
use crate::process::Process;
use crate::programs::{Program, program};
use crate::scratch::{free_port, scratch_dir, scratch_file};
use crate::store::Store;
use crate::tools::{Tool, tool};

/// The addresses that Services get.
pub(crate) const SERVICES: &str = "10.96.0.0/16";

/// The three processes, in the order in which they stop.
pub(crate) struct ControlPlane {
    _controllers: Process,
    pub(crate) apiserver: ApiServer,
    etcd: Etcd,
    pub(crate) store: Store,
}

impl ControlPlane {
    /// `tokens` is a static token file; `admin` is an administrator's in it.
    pub(crate) fn start(ca: &Authority, tokens: &str, admin: Credential, flags: &[&str]) -> Self {
        allow_many_connections();
        let etcd = Etcd::start();
        let store = Store(etcd.client.clone());
        let mut command = apiserver_command(ca, tokens);
        // The modes add up, so an authorizer in `flags` is asked ahead of RBAC.
        command.args(flags).arg("--authorization-mode=RBAC");
        let apiserver =
            ApiServer::start(command, store.0.endpoint.address(), ca.certificate(), admin);
        Self {
            _controllers: start_controllers(&apiserver.admin),
            apiserver,
            etcd,
            store,
        }
    }

    pub(crate) fn server_ids(&self) -> [u32; 2] {
        [self.apiserver.process.id(), self.etcd.process.id()]
    }

    pub(crate) fn back_up(&mut self) -> PathBuf {
        let backup = scratch_dir().join("backup");
        self.etcd.process.signal(crate::Signal::STOP);
        crate::run(
            Command::new("cp")
                .arg("-a")
                .arg(&self.etcd.data)
                .arg(&backup),
        )
        .success();
        self.etcd.process.signal(crate::Signal::CONT);
        backup
    }

    pub(crate) fn restore(&mut self, backup: &Path) {
        for process in [&mut self.apiserver.process, &mut self.etcd.process] {
            process.signal(crate::Signal::KILL);
            process.wait();
        }
        std::fs::remove_dir_all(&self.etcd.data).expect("remove the store");
        std::fs::rename(backup, &self.etcd.data).expect("move the backup into place");
        self.etcd.process = start_etcd(&self.etcd.command, &self.etcd.client);
        self.apiserver.process = start_apiserver(&self.apiserver.command, &self.apiserver.admin);
    }
}

/// A kube-apiserver. Dropping it kills it.
pub struct ApiServer {
    process: Process,
    /// Its last two arguments are its port and its store.
    command: Command,
    pub(crate) admin: Client,
}

impl ApiServer {
    fn start(mut command: Command, store: &str, ca: String, admin: Credential) -> Self {
        let port = free_port();
        let url = format!("https://127.0.0.1:{port}");
        let admin = Client::new(Endpoint { url, ca }, admin);
        command.args([
            format!("--secure-port={port}"),
            format!("--etcd-servers=http://{store}"),
        ]);
        Self {
            process: start_apiserver(&command, &admin),
            command,
            admin,
        }
    }

    /// One more with the same keys and users, which finds the store at the address `store`.
    pub(crate) fn twin(&self, store: &str) -> Self {
        let mut command = Command::new(self.command.get_program());
        let args = self.command.get_args();
        command.args(self.command.get_args().take(args.len() - 2));
        let admin = self.admin.clone();
        Self::start(command, store, admin.endpoint.ca, admin.credential)
    }

    /// Where it listens.
    pub fn endpoint(&self) -> &Endpoint {
        &self.admin.endpoint
    }

    /// Kills it, starts it again on the same store and port, and waits until it is ready.
    pub fn restart(&mut self) {
        self.process.signal(crate::Signal::KILL);
        self.process.wait();
        self.process = start_apiserver(&self.command, &self.admin);
    }
}

/// A thousand watches over HTTP/1.1 pass the usual soft limit of 1,024 open files.
fn allow_many_connections() {
    let mut limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < 10_000) {
        limit.current = Some(limit.maximum.map_or(10_000, |maximum| maximum.min(10_000)));
        setrlimit(Resource::Nofile, limit).expect("raise the limit on open files");
    }
}

struct Etcd {
    process: Process,
    command: Command,
    data: PathBuf,
    client: Client,
}

impl Etcd {
    fn start() -> Self {
        let data = scratch_dir();
        let mut command = Command::new(program(Program::Etcd));
        let [client, peer] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        command.arg("--data-dir").arg(&data);
        command.args([
            "--listen-client-urls",
            &client,
            "--advertise-client-urls",
            &client,
        ]);
        command.args([
            "--listen-peer-urls",
            &peer,
            "--initial-advertise-peer-urls",
            &peer,
        ]);
        command.args(["--initial-cluster", &format!("default={peer}")]);
        command.args(["--unsafe-no-fsync", "--log-level=warn"]);
        let client = Client::plain(client.trim_start_matches("http://"));
        Self {
            process: start_etcd(&command, &client),
            command,
            data,
            client,
        }
    }
}

fn start_etcd(command: &Command, probe: &Client) -> Process {
    let mut etcd = Process::spawn(command);
    etcd.until("health", |_| is_ok(probe, "/health"));
    etcd.into_background()
}

/// The files that every API server needs: the name of each one's flag, and its contents.
pub(crate) fn apiserver_files(
    ca: &Authority,
    hosts: &[&str],
    tokens: &str,
) -> [(&'static str, String); 9] {
    let (server, signer, front_ca) = (ca.server(hosts), new_key(), Authority::generate());
    let front = front_ca.client("aggregator", None);
    [
        ("tls-cert-file", server.certificate),
        ("tls-private-key-file", server.key),
        ("client-ca-file", ca.certificate()),
        ("token-auth-file", tokens.into()),
        ("service-account-key-file", signer.public_key_pem()),
        ("service-account-signing-key-file", signer.serialize_pem()),
        ("requestheader-client-ca-file", front_ca.certificate()),
        ("proxy-client-cert-file", front.certificate),
        ("proxy-client-key-file", front.key),
    ]
}

/// The other flags that every API server gets.
pub(crate) fn apiserver_flags() -> Vec<String> {
    let flags = [
        "--allow-privileged",
        "--service-account-issuer=https://kubernetes.default.svc",
        &format!("--service-cluster-ip-range={SERVICES}"),
        "--kubelet-preferred-address-types=InternalIP",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
    ];
    flags.map(String::from).into()
}

fn apiserver_command(ca: &Authority, tokens: &str) -> Command {
    let mut command = Command::new(tool(Tool::KubeApiserver));
    for (flag, contents) in apiserver_files(ca, &["127.0.0.1", "localhost"], tokens) {
        command
            .arg(format!("--{flag}"))
            .arg(scratch_file(flag, contents));
    }
    command.args(apiserver_flags()).args([
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
    ]);
    command
}

fn start_apiserver(command: &Command, admin: &Client) -> Process {
    let mut apiserver = Process::spawn(command);
    apiserver.until("readiness", |_| is_ok(admin, "/readyz"));
    apiserver.into_background()
}

fn start_controllers(admin: &Client) -> Process {
    let mut command = Command::new(tool(Tool::KubeControllerManager));
    command.arg("--kubeconfig").arg(admin.kubeconfig()).args([
        "--secure-port=0",
        "--leader-elect=false",
        "--controllers=clusterrole-aggregation,namespace,serviceaccount,garbagecollector",
        "--kube-api-qps=200",
        "--kube-api-burst=400",
    ]);
    let mut controllers = Process::spawn(&command);
    controllers.until("the built-in roles", |_| has_built_in_roles(admin));
    controllers.into_background()
}

/// `view` flows into `edit` and then `admin`; only `view` has controller revisions.
pub(crate) fn has_built_in_roles(admin: &Client) -> Option<()> {
    let role = admin
        .get("/apis/rbac.authorization.k8s.io/v1/clusterroles/admin")
        .text();
    let parts = ["controllerrevisions", "pods/exec", "rolebindings"];
    parts.iter().all(|part| role.contains(part)).then_some(())
}

pub(crate) fn is_ok(client: &Client, path: &str) -> Option<()> {
    (client.request("GET", path).try_send().ok()?.status == 200).then_some(())
}
