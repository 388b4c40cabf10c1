//! The pod that we run in, if any, as a cluster, a user and a namespace.

use std::path::{Path, PathBuf};

use super::file::{Cluster, Entry, User};
use super::options::{Env, Options};

const SERVICE_ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub(super) struct Pod {
    server: String,
    dir: PathBuf,
    /// Empty if nothing says.
    pub(super) namespace: String,
}

impl Pod {
    /// `None` outside a pod, and in one that has no token.
    pub(super) fn find(options: &Options, env: Env) -> Option<Self> {
        let (host, port) = env("KUBERNETES_SERVICE_HOST").zip(env("KUBERNETES_SERVICE_PORT"))?;
        let given = options.service_account_dir.as_deref();
        let dir = given.unwrap_or(Path::new(SERVICE_ACCOUNT_DIR));
        if given.is_none() && !dir.join("token").exists() {
            return None;
        }
        let namespace = env("POD_NAMESPACE")
            .or_else(|| std::fs::read_to_string(dir.join("namespace")).ok())
            .unwrap_or_default();
        Some(Self {
            server: match host.contains(':') {
                true => format!("https://[{host}]:{port}"),
                false => format!("https://{host}:{port}"),
            },
            dir: dir.to_owned(),
            namespace: namespace.trim().to_owned(),
        })
    }

    pub(super) fn cluster(&self) -> Entry<Cluster> {
        let mut cluster = Entry::<Cluster>::default();
        cluster.fields.server.clone_from(&self.server);
        cluster.fields.certificate_authority = self.dir.join("ca.crt").display().to_string();
        cluster
    }

    pub(super) fn user(&self) -> Entry<User> {
        let mut user = Entry::<User>::default();
        user.fields.token_file = self.dir.join("token").display().to_string();
        user
    }
}
