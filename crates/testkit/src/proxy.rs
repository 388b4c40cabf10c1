//! A `kube-corral proxy` under test, seen from outside as its users see it.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::client::Client;
use crate::endpoint::Endpoint;
use crate::process::{Process, Signal};
use crate::scratch::{free_port, scratch_dir};

/// A serving proxy. Dropping it kills it.
pub struct Proxy {
    /// The process, for its logs and signals.
    pub process: Process,
    /// A client made from the kubeconfig that the proxy wrote.
    pub client: Client,
    state_dir: PathBuf,
    command: Command,
}

impl Proxy {
    /// Starts `binary proxy` with `upstream`'s kubeconfig and further `args`.
    #[track_caller]
    pub fn start(binary: impl AsRef<Path>, upstream: &Client, args: &[&str]) -> Self {
        let mut command = upstream.command(binary.as_ref());
        // A port from the ephemeral range could be taken by a connection during a restart.
        command
            .args(["proxy", "--listen", &format!("127.0.0.1:{}", free_port())])
            .args(args);
        Self::launch(command)
    }

    /// Starts a `proxy` command that lacks only `--state-dir`.
    #[track_caller]
    pub fn launch(mut command: Command) -> Self {
        let state_dir = scratch_dir().join("state");
        command.arg("--state-dir").arg(&state_dir);
        let (process, client) = serve(&command, &state_dir);
        Self {
            process,
            client,
            state_dir,
            command,
        }
    }

    /// Its state folder.
    pub fn state_dir(&self) -> &Path {
        &self.state_dir
    }

    /// Its log so far.
    pub fn log(&self) -> String {
        self.process.stderr()
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process.signal(Signal::KILL);
        self.process.wait();
    }

    /// Starts it again on the same state folder, killing it first if it runs.
    #[track_caller]
    pub fn restart(&mut self) {
        if self.process.is_running() {
            self.kill();
        }
        (self.process, self.client) = serve(&self.command, &self.state_dir);
    }

    /// The command that starts it.
    pub fn command(&self) -> &Command {
        &self.command
    }

    /// Kills it, and starts `command` in its place, for this once.
    #[track_caller]
    pub fn restart_as(&mut self, command: &Command) {
        self.kill();
        (self.process, self.client) = serve(command, &self.state_dir);
    }
}

/// After a restart the old kubeconfig is still there, so only an answer shows that it serves.
#[track_caller]
fn serve(command: &Command, state_dir: &Path) -> (Process, Client) {
    let mut process = Process::spawn(command);
    let client = process.until("serving", |_| {
        let text = std::fs::read_to_string(state_dir.join("kubeconfig")).ok()?;
        let (endpoint, credential) = Endpoint::from_kubeconfig(&text).expect("a whole kubeconfig");
        let client = Client::new(endpoint, credential);
        client.request("GET", "/version").try_send().ok()?;
        Some(client)
    });
    (process, client)
}
