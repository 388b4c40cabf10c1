//! One process under test, with its clients and its way to the cluster.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use corral_testkit::{
    Client, Gateway, Lab, Process, Proxy, Relay, User, Watch, eventually, free_port, scratch_file,
};
use serde_json::json;

use super::Args;
use super::clients::Clients;
use super::traffic::Writer;
use super::truth::Truth;

const VETERANS: usize = 2;

/// What subjects have in common.
pub(super) struct Recipe<'a> {
    pub(super) binary: &'a Path,
    pub(super) args: &'a Args,
    pub(super) lab: &'a Lab,
    pub(super) truth: &'a Truth,
    pub(super) scope: &'a [String],
    /// Whose rights the clients have.
    pub(super) user: &'a User,
    /// Whose token the process holds.
    pub(super) account: &'a User,
}

pub(super) struct Subject {
    pub(super) clients: Clients,
    server: Server,
    client: Client,
    pub(super) health: Client,
    /// The network between it and the cluster.
    pub(super) wire: Relay,
    pub(super) token_file: PathBuf,
    pub(super) authority_file: PathBuf,
}

enum Server {
    Proxy(Box<Proxy>),
    Gateway(Box<Gateway>),
}

impl Recipe<'_> {
    /// A subject that reaches the cluster at `targets`, whose certificates are from `authority`.
    pub(super) fn start(&self, targets: &[&str], authority: &str) -> Result<Subject> {
        let wire = Relay::start(targets);
        let token_file = scratch_file("token", self.account.token());
        let authority_file = scratch_file("ca.crt", authority);
        let mut config = self.account.client.kubeconfig_json();
        config["users"][0]["user"] = json!({"tokenFile": token_file});
        config["clusters"][0]["cluster"] = json!({
            "server": format!("https://{}", wire.address()),
            "certificate-authority": authority_file,
        });
        let path = scratch_file("kubeconfig", config.to_string());
        let flags = ["--kubeconfig", &path.to_string_lossy()];
        let (server, client, health) = match self.args.gateway {
            true => self.gateway(&flags),
            false => self.proxy(&flags),
        };
        let veterans = self.args.soak.map_or(0, |_| VETERANS);
        Ok(Subject {
            clients: Clients::start(&client, self.truth, self.scope, veterans)?,
            server,
            client,
            health,
            wire,
            token_file,
            authority_file,
        })
    }

    fn proxy(&self, flags: &[&str]) -> (Server, Client, Client) {
        let (scope, health) = (self.scope.join(","), format!("127.0.0.1:{}", free_port()));
        let flags = [flags, &["--namespaces", &scope, "--health-listen", &health]].concat();
        let proxy = Proxy::start(self.binary, &self.account.client, &flags);
        let client = proxy.client.clone();
        (Server::Proxy(proxy.into()), client, Client::plain(&health))
    }

    fn gateway(&self, flags: &[&str]) -> (Server, Client, Client) {
        let subjects = json!([{"kind": "User", "name": self.user.name}]);
        let config = json!({"rules": [{"subjects": subjects, "namespaces": self.scope}]});
        let gateway = Gateway::start_as(self.binary, self.lab, self.account.clone(), config, flags);
        let (client, health) = (gateway.client(self.user), gateway.health.clone());
        (Server::Gateway(gateway.into()), client, health)
    }
}

impl Subject {
    pub(super) fn process(&mut self) -> &mut Process {
        match &mut self.server {
            Server::Proxy(proxy) => &mut proxy.process,
            Server::Gateway(gateway) => &mut gateway.process,
        }
    }

    pub(super) fn proxy(&mut self) -> Result<&mut Proxy> {
        match &mut self.server {
            Server::Proxy(proxy) => Ok(proxy),
            Server::Gateway(_) => bail!("a gateway has no state folder"),
        }
    }

    /// `kill -9`, and a new start.
    pub(super) fn restart(&mut self) {
        match &mut self.server {
            Server::Proxy(proxy) => proxy.restart(),
            Server::Gateway(gateway) => gateway.restart(),
        }
    }

    /// A watch of a core resource over HTTP/2, whose upstream watches are all open.
    pub(super) fn watch_from_now(&self, resource: &str, labels: &str) -> Watch {
        let client = self.client.http2();
        eventually("a watch to open", || {
            let list = client.get(&format!("/api/v1/{resource}?limit=1")).json();
            let version = list["metadata"]["resourceVersion"].as_str()?;
            Some(client.watch(&format!(
                "/api/v1/{resource}?labelSelector={labels}&watch=true&resourceVersion={version}"
            )))
        })
    }

    /// Waits for the clients to recover under load, and for their caches to equal the server.
    pub(super) fn settle(&mut self, lab: &Lab, writer: &Writer) -> Result<()> {
        self.clients.catch_up()?;
        writer.sparing_the_scope(|| self.clients.converge(lab));
        Ok(())
    }
}
