//! A context's user, as an entry that means the same in a kubeconfig kept anywhere else.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::file::{AuthProvider, Entry, Exec, User};
use super::options::{ConfigError, Options, given};
use super::{find, read_files};
use crate::endpoint::variable;

/// The name and the `user` entry of the context that `options` choose. Certificates are written
/// into it, other paths are made absolute, and impersonation is left out.
pub fn portable_user(options: &Options) -> Result<(String, Value), ConfigError> {
    let merged = read_files(options, &variable)?;
    let context = options.context.as_deref().and_then(given);
    let context = context.unwrap_or(&merged.current_context);
    let name = &find("context", context, &merged.contexts)?.fields.user;
    let entry = find("user", name, &merged.users)?.portable();
    let entry =
        entry.map_err(|problem| ConfigError::Invalid(format!("user {name:?}: {problem}")))?;
    Ok((name.clone(), entry))
}

impl Entry<User> {
    fn portable(&self) -> Result<Value, String> {
        let user = &self.fields;
        let (chain, key) = (&user.client_certificate, &user.client_key);
        let provider = user.auth_provider.as_ref();
        Ok(without_nulls(json!({
            "client-certificate-data": self.inline("client-certificate", chain, &user.client_certificate_data)?,
            "client-key-data": self.inline("client-key", key, &user.client_key_data)?,
            "token": given(&user.token),
            // Whatever renews the file goes on doing so.
            "tokenFile": given(&user.token_file).map(|path| self.absolute(path)),
            "exec": user.exec.as_ref().map(|exec| self.portable_exec(exec)),
            "auth-provider": provider.map(|provider| self.portable_provider(provider)),
        })))
    }

    fn inline(&self, name: &str, path: &str, data: &str) -> Result<Option<String>, String> {
        let material = self.material(name, path, data)?;
        let bytes = material.map(|material| material.read()).transpose()?;
        Ok(bytes.map(|bytes| BASE64_STANDARD.encode(bytes)))
    }

    fn absolute(&self, path: &str) -> String {
        self.path(path).display().to_string()
    }

    fn portable_exec(&self, exec: &Exec) -> Value {
        let env = (exec.env.iter()).map(|entry| json!({"name": entry.name, "value": entry.fields}));
        without_nulls(json!({
            "apiVersion": exec.api_version,
            "command": if exec.command.contains('/') { self.absolute(&exec.command) } else { exec.command.clone() },
            "args": exec.args,
            "env": Value::from_iter(env),
            "installHint": given(&exec.install_hint),
            "provideClusterInfo": exec.provide_cluster_info,
            "interactiveMode": given(&exec.interactive_mode).unwrap_or("IfAvailable"),
        }))
    }

    fn portable_provider(&self, provider: &AuthProvider) -> Value {
        let mut config: BTreeMap<_, _> = provider.config.clone();
        if let Some(path) = config
            .get_mut("idp-certificate-authority")
            .filter(|path| !path.is_empty())
        {
            *path = self.absolute(path);
        }
        json!({"name": provider.name, "config": config})
    }
}

fn without_nulls(mut value: Value) -> Value {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, field| !field.is_null());
    }
    value
}
