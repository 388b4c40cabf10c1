//! A kubeconfig's user, as credentials and impersonation headers.

use std::fmt::Write;

use http::{HeaderMap, HeaderName, HeaderValue};

use super::file::{AuthProvider, Cluster, Entry, Exec, User};
use super::kuberc;
use super::options::{Env, Options, given};
use crate::credentials::{self, Credentials, Interactive, Issuer, Oidc, Plugin, Stored};
use crate::material::Material;

const V1: &str = "client.authentication.k8s.io/v1";
const V1_BETA: &str = "client.authentication.k8s.io/v1beta1";

impl Entry<User> {
    pub(super) fn has_certificate(&self) -> bool {
        !self.fields.client_certificate.is_empty()
            || !self.fields.client_certificate_data.is_empty()
    }

    pub(super) fn credentials(
        &self,
        cluster: &Entry<Cluster>,
        env: Env,
    ) -> Result<Credentials, String> {
        let user = &self.fields;
        let token = given(&user.token).map(|token| Material::Inline(token.into()));
        let token_file = given(&user.token_file).map(|path| Material::File(self.path(path)));
        let stored = Stored {
            // With both, the file wins for as long as it can be read.
            token: match (token_file, token) {
                (Some(file), Some(token)) if file.read().is_err() => Some(token),
                (file, token) => file.or(token),
            },
            basic: given(&user.username).map(|name| credentials::basic(name, &user.password)),
            certificate: self.certificate()?,
        };
        if stored.token.is_some() && stored.basic.is_some() {
            return Err("give a token or a username and password, not both".into());
        }
        let issuer = match (&user.exec, &user.auth_provider) {
            (Some(_), Some(_)) => return Err("give exec or auth-provider, not both".into()),
            _ if stored.token.is_some() || stored.basic.is_some() => None,
            (Some(_), None) if stored.certificate.is_some() => None,
            (Some(exec), None) => Some(Issuer::Plugin(self.plugin(exec, cluster, env)?)),
            (None, Some(provider)) => Some(Issuer::Oidc(self.oidc(provider)?)),
            (None, None) => None,
        };
        Credentials::new(stored, issuer)
    }

    fn certificate(&self) -> Result<Option<(Material, Material)>, String> {
        let user = &self.fields;
        let (path, data) = (&user.client_certificate, &user.client_certificate_data);
        let Some(chain) = self.material("client-certificate", path, data)? else {
            return Ok(None);
        };
        let key = self.material("client-key", &user.client_key, &user.client_key_data)?;
        let key = key.ok_or("a client certificate needs client-key or client-key-data")?;
        Ok(Some((chain, key)))
    }

    fn plugin(&self, exec: &Exec, cluster: &Entry<Cluster>, env: Env) -> Result<Plugin, String> {
        if ![V1, V1_BETA].contains(&exec.api_version.as_str()) {
            return Err(format!("exec.apiVersion must be {V1} or {V1_BETA}"));
        }
        let command = given(&exec.command).ok_or("exec has no command")?;
        let variables = exec.env.iter();
        Ok(Plugin {
            command: match command.contains('/') {
                true => credentials::clean(&self.path(command)),
                false => command.into(),
            },
            policy: kuberc::policy(env),
            args: exec.args.clone(),
            env: variables
                .map(|v| (v.name.clone(), v.fields.clone()))
                .collect(),
            api_version: exec.api_version.clone(),
            install_hint: exec.install_hint.clone(),
            cluster: (exec.provide_cluster_info.then(|| cluster.info())).transpose()?,
            interactive: match exec.interactive_mode.as_str() {
                "Never" => Interactive::Never,
                "" | "IfAvailable" => Interactive::IfAvailable,
                "Always" => Interactive::Always,
                _ => return Err("exec.interactiveMode must be Never, IfAvailable or Always".into()),
            },
        })
    }

    fn oidc(&self, provider: &AuthProvider) -> Result<Oidc, String> {
        if provider.name != "oidc" {
            let name = &provider.name;
            return Err(format!(
                "the auth-provider {name:?} is gone from kubectl too: use its exec plugin"
            ));
        }
        let field = |name: &str| provider.config.get(name).cloned().unwrap_or_default();
        let needed = |name| match field(name) {
            value if value.is_empty() => Err(format!("the oidc auth-provider needs {name}")),
            value => Ok(value),
        };
        let name = "idp-certificate-authority";
        Ok(Oidc {
            issuer: needed("idp-issuer-url")?,
            client_id: needed("client-id")?,
            client_secret: field("client-secret"),
            authority: self.material(name, &field(name), &field(&format!("{name}-data")))?,
            id_token: field("id-token"),
            refresh_token: field("refresh-token"),
            kubeconfig: self.file.clone(),
        })
    }

    /// Each flag replaces the kubeconfig's field of the same name.
    pub(super) fn impersonation(&self, options: &Options) -> Result<HeaderMap, String> {
        let user = &self.fields;
        let name = options
            .as_user
            .as_deref()
            .and_then(given)
            .or(given(&user.as_user));
        let uid = options
            .as_uid
            .as_deref()
            .and_then(given)
            .or(given(&user.as_uid));
        let groups = match options.as_groups.as_slice() {
            [] => &user.as_groups,
            groups => groups,
        };
        let mut headers = HeaderMap::new();
        let mut add = |what: &str, value: &str| {
            let name = HeaderName::try_from(format!("impersonate-{what}")).ok();
            let (name, value) = (name.zip(HeaderValue::from_bytes(value.as_bytes()).ok()))
                .ok_or_else(|| {
                    format!("cannot impersonate {value:?}: it has a control character")
                })?;
            headers.append(name, value);
            Ok::<_, String>(())
        };
        name.iter().try_for_each(|name| add("user", name))?;
        uid.iter().try_for_each(|uid| add("uid", uid))?;
        groups.iter().try_for_each(|group| add("group", group))?;
        for (key, values) in &user.as_user_extra {
            let what = format!("extra-{}", escape(key));
            values.iter().try_for_each(|value| add(&what, value))?;
        }
        if name.is_none() && !headers.is_empty() {
            return Err("impersonating groups, a UID or extras needs a user too: give --as".into());
        }
        Ok(headers)
    }
}

/// The server percent-decodes the rest of an `Impersonate-Extra-` header's name.
fn escape(key: &str) -> String {
    key.bytes().fold(String::new(), |mut escaped, byte| {
        match byte.is_ascii_alphanumeric() || b"-._".contains(&byte) {
            true => escaped.push(byte.into()),
            false => _ = write!(escaped, "%{byte:02x}"),
        }
        escaped
    })
}
