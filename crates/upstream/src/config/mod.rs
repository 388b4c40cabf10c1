//! Choosing a server and a user by kubectl's rules. Loading opens no connection and runs no plugin.

mod cluster;
mod file;
mod pod;
mod portable;
mod user;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use http::HeaderMap;

use self::file::{Cluster, Context, Entry, Merged, User};
use self::pod::Pod;
pub use self::portable::portable_user;
use crate::credentials::Credentials;
use crate::dial::Route;
use crate::endpoint::variable;

/// kubectl's flags of the same names.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The one file to read, in place of `KUBECONFIG` and `~/.kube/config`.
    pub kubeconfig: Option<PathBuf>,
    /// The context, in place of the current one.
    pub context: Option<String>,
    /// The user to impersonate.
    pub as_user: Option<String>,
    /// The groups to impersonate.
    pub as_groups: Vec<String>,
    /// The UID to impersonate.
    pub as_uid: Option<String>,
    /// Where a pod's `token`, `ca.crt` and `namespace` are, if not in the usual place.
    pub service_account_dir: Option<PathBuf>,
}

/// Why there is no server to talk to.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    /// Nothing names a cluster.
    #[error(
        "no cluster is configured: no file at $KUBECONFIG or ~/.kube/config has a context, and this is not a pod; give --kubeconfig"
    )]
    NotFound,
    /// A file cannot be read.
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A file is no kubeconfig.
    #[error("{} is not a kubeconfig: {problem}", path.display())]
    Malformed {
        /// The file.
        path: PathBuf,
        /// What is wrong, and where.
        problem: String,
    },
    /// The settings are incomplete or contradict each other.
    #[error("{0}")]
    Invalid(String),
}

/// A server, and the user to be there.
#[derive(Clone)]
pub struct Config {
    pub(crate) route: Arc<Route>,
    pub(crate) compression: bool,
    pub(crate) credentials: Arc<Credentials>,
    pub(crate) impersonation: HeaderMap,
    namespace: String,
}

type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Config {
    /// Reads `--kubeconfig`, else the files in `KUBECONFIG`, else `~/.kube/config`. Where they
    /// choose no context, it falls back on the pod's service account.
    pub fn load(options: &Options) -> Result<Self, ConfigError> {
        Self::load_in(options, &variable)
    }

    fn load_in(options: &Options, env: Env) -> Result<Self, ConfigError> {
        let merged = read_files(options, env)?;
        let name = options.context.as_ref().filter(|name| !name.is_empty());
        let name = name.unwrap_or(&merged.current_context);
        let pod = Pod::find(options, env);
        if name.is_empty() {
            let pod = pod.ok_or_else(|| no_context(&merged, options))?;
            return Self::new(&pod.cluster(), &pod.user(), &pod.namespace, options, env).map_err(
                |problem| ConfigError::Invalid(format!("the pod's service account: {problem}")),
            );
        }
        let Context {
            cluster,
            user,
            namespace,
        } = &find("context", name, &merged.contexts)?.fields;
        let cluster = find("cluster", cluster, &merged.clusters)?;
        let nobody = Entry::default();
        let user = match user.as_str() {
            "" => &nobody,
            name => find("user", name, &merged.users)?,
        };
        let namespace = match &pod {
            Some(pod) if namespace.is_empty() => &pod.namespace,
            _ => namespace,
        };
        Self::new(cluster, user, namespace, options, env)
            .map_err(|problem| ConfigError::Invalid(format!("context {name:?}: {problem}")))
    }

    fn new(
        cluster: &Entry<Cluster>,
        user: &Entry<User>,
        namespace: &str,
        options: &Options,
        env: Env,
    ) -> Result<Self, String> {
        let route = cluster.route(user.has_certificate(), env)?;
        // kubectl never sends a kubeconfig's credentials in the clear.
        let credentials = match route.endpoint.secure {
            true => user.credentials(cluster)?,
            false => Credentials::default(),
        };
        Ok(Self {
            route: route.into(),
            compression: !cluster.fields.disable_compression,
            credentials: credentials.into(),
            impersonation: user.impersonation(options)?,
            namespace: given(namespace).unwrap_or("default").to_owned(),
        })
    }

    /// The context's namespace, or the pod's, or `default`.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The server's URL, fit to be shown.
    pub fn server(&self) -> String {
        self.route.endpoint.to_string()
    }

    /// Whether requests are made as somebody else.
    pub fn impersonates(&self) -> bool {
        !self.impersonation.is_empty()
    }
}

fn read_files(options: &Options, env: Env) -> Result<Merged, ConfigError> {
    let paths: Vec<PathBuf> = match (&options.kubeconfig, env("KUBECONFIG")) {
        (Some(path), _) => vec![path.clone()],
        (None, Some(list)) => std::env::split_paths(&list).collect(),
        (None, None) => Vec::from_iter(env("HOME").map(|dir| Path::new(&dir).join(".kube/config"))),
    };
    let mut merged = Merged::default();
    for path in paths {
        match crate::bounded::read_file(&path) {
            Ok(bytes) => merged.add(&path, &bytes)?,
            Err(cause) if cause.kind() == ErrorKind::NotFound && options.kubeconfig.is_none() => {}
            Err(cause) => return Err(ConfigError::Unreadable { path, cause }),
        }
    }
    Ok(merged)
}

fn no_context(merged: &Merged, options: &Options) -> ConfigError {
    match options.kubeconfig.clone() {
        _ if !merged.contexts.is_empty() => ConfigError::Invalid(format!(
            "the kubeconfig has no current context: give --context ({})",
            choices(&merged.contexts)
        )),
        Some(path) => ConfigError::Malformed {
            path,
            problem: "it has no context".into(),
        },
        None => ConfigError::NotFound,
    }
}

fn find<'a, T>(what: &str, name: &str, all: &'a BTreeMap<String, T>) -> Result<&'a T, ConfigError> {
    all.get(name).ok_or_else(|| {
        let choices = choices(all);
        ConfigError::Invalid(format!("the kubeconfig has no {what} {name:?} ({choices})"))
    })
}

fn choices<T>(all: &BTreeMap<String, T>) -> String {
    let names: Vec<_> = all.keys().map(|name| format!("{name:?}")).collect();
    match names.len() {
        0 => "it has none".into(),
        1..=8 => format!("it has {}", names.join(", ")),
        n => format!("it has {n} others"),
    }
}

/// To Go, an empty field is an absent one.
fn given(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

#[cfg(test)]
mod tests;
