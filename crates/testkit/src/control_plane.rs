//! Starting etcd, kube-apiserver and kube-controller-manager, each ready before the next.

use std::path::PathBuf;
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

/// The three processes, in the order in which they stop.
pub(crate) struct ControlPlane {
    _controllers: Process,
    pub(crate) apiserver: ApiServer,
    etcd: Process,
    pub(crate) store: Store,
}

impl ControlPlane {
    /// `tokens` is a static token file; `admin_token` is an administrator's in it.
    pub(crate) fn start(ca: &Authority, tokens: &str, admin_token: &str, flags: &[&str]) -> Self {
        allow_many_connections();
        let (etcd, store) = start_etcd();
        let mut command = apiserver_command(ca, tokens);
        command.args(flags);
        let admin = Credential::Token(admin_token.into());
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
        [self.apiserver.process.id(), self.etcd.id()]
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

fn start_etcd() -> (Process, Store) {
    let mut command = Command::new(program(Program::Etcd));
    let [client, peer] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
    command.arg("--data-dir").arg(scratch_dir());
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
    let mut etcd = Process::spawn(&command);
    let probe = Client::plain(client.trim_start_matches("http://"));
    etcd.until("health", |_| is_ok(&probe, "/health"));
    (etcd.into_background(), Store(probe))
}

fn apiserver_command(ca: &Authority, tokens: &str) -> Command {
    let (certificate, key) = ca.server(&["127.0.0.1", "localhost"]).files();
    let signer = new_key();
    let signing_key = scratch_file("sa.key", signer.serialize_pem());
    let public_key = scratch_file("sa.pub", signer.public_key_pem());
    let front_ca = Authority::generate();
    let (front_certificate, front_key) = front_ca.client("aggregator", None).files();
    let files: [(&str, PathBuf); 9] = [
        ("--tls-cert-file", certificate),
        ("--tls-private-key-file", key),
        ("--client-ca-file", scratch_file("ca.crt", ca.certificate())),
        ("--token-auth-file", scratch_file("tokens.csv", tokens)),
        ("--service-account-key-file", public_key),
        ("--service-account-signing-key-file", signing_key),
        (
            "--requestheader-client-ca-file",
            scratch_file("ca.crt", front_ca.certificate()),
        ),
        ("--proxy-client-cert-file", front_certificate),
        ("--proxy-client-key-file", front_key),
    ];
    let mut command = Command::new(tool(Tool::KubeApiserver));
    for (flag, path) in files {
        command.arg(flag).arg(path);
    }
    command.args([
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--authorization-mode=RBAC",
        "--allow-privileged",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--kubelet-preferred-address-types=InternalIP",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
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
    // `view` flows into `edit` and then `admin`; only `view` has controller revisions.
    controllers.until("the built-in roles", |_| {
        let role = admin
            .get("/apis/rbac.authorization.k8s.io/v1/clusterroles/admin")
            .text();
        let parts = ["controllerrevisions", "pods/exec", "rolebindings"];
        parts.iter().all(|part| role.contains(part)).then_some(())
    });
    controllers.into_background()
}

fn is_ok(client: &Client, path: &str) -> Option<()> {
    (client.request("GET", path).try_send().ok()?.status == 200).then_some(())
}
